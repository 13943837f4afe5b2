//===- KernelOps.td - Ops on the way to machine code ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_KERNELOPS_TD
#define QKIT_DIALECT_IR_KERNELOPS_TD

include "mlir/IR/OpAsmInterface.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "qkit/Dialect/IR/QkitOpBase.td"

def Qkit_KernelOp : Qkit_Op<"kernel", [IsolatedFromAbove, OpAsmOpInterface, SingleBlock]> {
  let summary = "Ops that run as one loop nest";
  let description = [{
    The body holds constants and a chain of graph ops. The first op of the
    chain, its anchor, decides the loop nest. The rest are its epilogue, which
    works on values still in registers. An empty chain copies the operand.
    The anchor's side results follow the result, and pass no epilogue. A kernel
    that works in two phases has `scratch` memory between them.

    - (C1) The block's arguments have the operands' types, and it yields the
      results' types.
    - (C2) Each op of the epilogue is pointwise. The last op has the anchor's
      shape, unless the anchor is pointwise too. It is yielded, and then the
      anchor's side results, and every other op has a user.
    - (C3) Only a convolution or matmul has a `schedule`.
    - (C4) Only images have a halo.
    - (C5) `side_buffers` has a buffer with no halo for each side result.

    ```mlir
    %y = qkit.kernel(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> {
    ^bb0(%lhs: tensor<4xf32>, %rhs: tensor<4xf32>):
      %sum = qkit.add %lhs, %rhs : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
      %positive = qkit.relu %sum : tensor<4xf32>
      qkit.yield %positive : tensor<4xf32>
    }
    ```
  }];
  let arguments = (ins Variadic<Qkit_AnyTensor>:$inputs,
                       OptionalAttr<Qkit_ScheduleAttr>:$schedule,
                       OptionalAttr<Qkit_BufferAttr>:$buffer,
                       OptionalAttr<TypedArrayAttrBase<Qkit_BufferAttr, "buffers">>:$side_buffers,
                       OptionalAttr<Qkit_BufferAttr>:$scratch);
  let results = (outs Qkit_AnyTensor:$result, Variadic<Qkit_AnyTensor>:$side_results);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let extraClassDeclaration = [{
    /// Most kernels have no side results, and stand for their one result.
    operator ::mlir::Value() { return getResult(); }
    ::mlir::RankedTensorType getType() { return getResult().getType(); }

    /// Returns the anchor and then the epilogue.
    ::llvm::SmallVector<::mlir::Operation *> getChain();

    /// Returns the first op of the chain, or null for a copy.
    ::mlir::Operation *getAnchor();

    /// Returns the value that the body yields.
    ::mlir::Value getYielded();

    /// Returns the buffer of a result, which is null until it is planned.
    static BufferAttr getBufferOf(::mlir::Value result);
    /// Returns the operand that an argument of the body stands for.
    ::mlir::Value getInputFor(::mlir::Value argument) {
      return getOperand(::llvm::cast<::mlir::BlockArgument>(argument).getArgNumber());
    }
    /// Creates a kernel with no operands and an empty region.
    static KernelOp createEmpty(::mlir::OpBuilder &builder, ::mlir::Location loc,
                                ::mlir::TypeRange results);
    /// Creates a kernel that copies `input`.
    static KernelOp createCopy(::mlir::OpBuilder &builder, ::mlir::Location loc,
                               ::mlir::Value input);
  }];
  let assemblyFormat = [{
    `(` $inputs `)` attr-dict `:` functional-type($inputs, results) $bodyRegion
  }];
  let hasRegionVerifier = 1;
}

def Qkit_YieldOp : Qkit_Op<"yield", [Terminator, HasParent<"KernelOp">]> {
  let summary = "Ends a kernel";
  let description = "Its operands are the results of the enclosing `qkit.kernel`.";
  let arguments = (ins Variadic<Qkit_AnyTensor>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Qkit_DotOp : Qkit_Op<"dot", [AllTypesMatch<["sums", "result"]>,
                                 AllTypesMatch<["lhs", "rhs"]>]> {
  let summary = "Adds a short dot product to each lane";
  let description = [{
    The innermost step of an integer kernel. With `G` elements in each lane:

    ```
    result[i] = sums[i] + the sum over g < G of lhs[i * G + g] * rhs[i * G + g]
    ```

    Sums wrap. Both operands are signed, but for an 8-bit `lhs` without
    `signed_lhs`. `pair_safe` promises `|rhs[2j] + rhs[2j + 1]| <= 128`, or else
    the result is unspecified.

    - (C1) `lhs` has as many bits as `sums`, in narrower elements.

    ```mlir
    %next = qkit.dot %sums, %bytes, %weights {pair_safe} : vector<8xi32>, vector<32xi8>
    ```
  }];
  let arguments = (ins FixedVectorOfRankAndType<[1], [I16, I32]>:$sums,
                       FixedVectorOfRankAndType<[1], [I8, I16]>:$lhs,
                       FixedVectorOfRankAndType<[1], [I8, I16]>:$rhs,
                       UnitAttr:$pair_safe, UnitAttr:$signed_lhs);
  let results = (outs FixedVectorOfRankAndType<[1], [I16, I32]>:$result);
  let assemblyFormat = "$sums `,` $lhs `,` $rhs attr-dict `:` type($sums) `,` type($lhs)";
  let hasVerifier = 1;
}

def Qkit_Pointer : Type<CPred<"::qkit::isPointer($_self)">, "pointer">;

def Qkit_DotTilesOp : Op<Qkit_Dialect, "dot_tiles", [SameTypeOperands]> {
  let summary = "Multiplies two strips of pixels by 32 channels, in memory";
  let description = [{
    The innermost loop of a `tiles` kernel. Each of `first` and `second` points
    at `rows` pixels of `u8` that are `stride` bytes apart. `offsets` points at
    `steps` of `i64`, and `weights` at `[steps][16][32][4]` of `s8`. `sums`
    points at `[2][rows][32]` of `i32`, which are overwritten, and wrap:

    ```
    sums[strip][r][c] = the sum over s < steps and k < 64 of
        strip[r * stride + offsets[s] + k] * weights[s][k / 4][c][k mod 4]
    ```

    ```mlir
    qkit.dot_tiles %pointer, %pointer, %pointer, %pointer, %pointer
        {rows = 14, steps = 9, stride = 64} : !llvm.ptr
    ```
  }];
  let arguments = (ins Qkit_Pointer:$sums, Qkit_Pointer:$first, Qkit_Pointer:$second,
                       Qkit_Pointer:$offsets, Qkit_Pointer:$weights,
                       ConfinedAttr<I64Attr, [IntPositive, IntMaxValue<16>]>:$rows,
                       ConfinedAttr<I64Attr, [IntPositive]>:$steps, I64Attr:$stride);
  let assemblyFormat = "operands attr-dict `:` type($sums)";
}

def Qkit_LookupOp : Qkit_Op<"lookup", [AllTypesMatch<["indices", "result"]>]> {
  let summary = "Looks up each lane in a table of 16 bytes";
  let description = [{
    The innermost step of a `nibbles` kernel.

    ```
    result[i] = table[indices[i]]
    ```

    An index must be below 16, or the result is unspecified.

    ```mlir
    %counts = qkit.lookup %table, %nibbles : vector<16xi8>, vector<32xi8>
    ```
  }];
  let arguments = (ins FixedVectorOfLengthAndType<[16], [I8]>:$table,
                       FixedVectorOfRankAndType<[1], [I8]>:$indices);
  let results = (outs FixedVectorOfRankAndType<[1], [I8]>:$result);
  let assemblyFormat = "$table `,` $indices attr-dict `:` type($table) `,` type($indices)";
}

#endif // QKIT_DIALECT_IR_KERNELOPS_TD
