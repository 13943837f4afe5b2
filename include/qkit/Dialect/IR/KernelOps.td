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

def Qkit_KernelOp : Qkit_Op<"kernel", [
    AttrSizedOperandSegments, IsolatedFromAbove, OpAsmOpInterface, SingleBlock]> {
  let summary = "Ops that run as one loop nest";
  let description = [{
    The body holds constants, any `qkit.unpack` of weights, and a chain of graph ops. The first op of the
    chain, its anchor, decides the loop nest. The rest are its epilogue, which
    works on values still in registers. An empty chain copies the operand.
    The anchor's side results follow the result, and pass no epilogue. A kernel
    that works in two phases has `scratch` memory between them.

    `used_rows` is the number of an input of shape `[B, 1, 1, 1]`, which holds a count
    for each sample. Along axis 1 of the result, only that many indices matter, and at
    least one. The kernel may leave anything in the rest.

    - (C1) The block's arguments have the operands' types, and it yields the
      results' types.
    - (C2) Each op of the epilogue is pointwise. The last op has the anchor's
      shape, unless the anchor is pointwise too. It is yielded, and then the
      anchor's side results, and every other op has a user.
    - (C3) Only a convolution or matmul has a `schedule`, and none with packed weights.
    - (C4) Only images have a halo.
    - (C5) `side_buffers` has a buffer with no halo for each side result.
    - (C6) `used_rows` names such an input of `i64`, and the result has 3 axes or more.

    ```mlir
    %y = qkit.kernel(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> {
    ^bb0(%lhs: tensor<4xf32>, %rhs: tensor<4xf32>):
      %sum = qkit.add %lhs, %rhs : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
      %positive = qkit.relu %sum : tensor<4xf32>
      qkit.yield %positive : tensor<4xf32>
    }
    ```
  }];
  let arguments = (ins Variadic<Qkit_AnyTensor>:$inputs, Variadic<Index>:$sizes,
                       OptionalAttr<Qkit_ScheduleAttr>:$schedule,
                       OptionalAttr<Qkit_BufferAttr>:$buffer,
                       OptionalAttr<TypedArrayAttrBase<Qkit_BufferAttr, "buffers">>:$side_buffers,
                       OptionalAttr<Qkit_BufferAttr>:$scratch,
                       OptionalAttr<I64Attr>:$used_rows);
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
    `(` $inputs `)` (`sizes` `[` $sizes^ `]`)? attr-dict `:`
    functional-type($inputs, results) $bodyRegion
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
    `signed_lhs`. `pair_safe` promises that products `2j` and `2j + 1` add up within 16
    bits, as they do if `|rhs[2j] + rhs[2j + 1]| <= 128`. Otherwise the result is unspecified.

    With `outer`, four sums are a 2x2 matrix, and each operand is two rows of
    eight bytes:

    ```
    result[2 * r + c] = sums[2 * r + c] + the sum over g < 8 of lhs[8 * r + g] * rhs[8 * c + g]
    ```

    - (C1) `lhs` has as many bits as `sums`, in narrower elements.
    - (C2) With `outer`, there are four sums, and `lhs` is 16 unsigned bytes.

    ```mlir
    %next = qkit.dot %sums, %bytes, %weights {pair_safe} : vector<8xi32>, vector<32xi8>
    ```
  }];
  let arguments = (ins FixedVectorOfRankAndType<[1], [I16, I32]>:$sums,
                       FixedVectorOfRankAndType<[1], [I8, I16]>:$lhs,
                       FixedVectorOfRankAndType<[1], [I8, I16]>:$rhs,
                       UnitAttr:$pair_safe, UnitAttr:$signed_lhs, UnitAttr:$outer);
  let results = (outs FixedVectorOfRankAndType<[1], [I16, I32]>:$result);
  let assemblyFormat = "$sums `,` $lhs `,` $rhs attr-dict `:` type($sums) `,` type($lhs)";
  let hasVerifier = 1;
}

def Qkit_Pointer : Type<CPred<"::qkit::isPointer($_self)">, "pointer">;

class Qkit_IntIn<int least, int most>
    : ConfinedAttr<I32Attr, [IntMinValue<least>, IntMaxValue<most>]>;

def Qkit_WithTilesOp : Op<Qkit_Dialect, "with_tiles",
                          [NoRegionArguments, NoTerminator, SingleBlock]> {
  let summary = "Runs its body with eight matrix registers";
  let description = [{
    The registers of a `tiles` kernel have these shapes. Each must be loaded
    before it is read.

    | Registers | Hold | Rows | In a row |
    |---|---|---|---|
    | 0 to 3 | sums | `rows` | 16 of `i32` |
    | 4 and 5 | inputs | `rows` | `[quads][4]` of `u8` |
    | 6 and 7 | weights | `quads` | `[16][4]` of `s8` |

    ```mlir
    qkit.with_tiles rows 14 quads 16 {
      qkit.load_tile 0 from %pointer stride 0 : !llvm.ptr
      qkit.load_tile 4 from %pointer stride 256 : !llvm.ptr
      qkit.load_tile 6 from %pointer stride 64 : !llvm.ptr
      qkit.dot_tiles 0, 0
      qkit.store_tile 0 to %pointer stride 64 : !llvm.ptr
    }
    ```
  }];
  let arguments = (ins Qkit_IntIn<1, 16>:$rows, Qkit_IntIn<1, 16>:$quads);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "`rows` $rows `quads` $quads $region attr-dict";
}

class Qkit_TileOp<string mnemonic> : Op<Qkit_Dialect, mnemonic, [
    PredOpTrait<"it is inside a 'qkit.with_tiles'",
                CPred<"(&$_op)->getParentOfType<WithTilesOp>()">>]>;

def Qkit_LoadTileOp : Qkit_TileOp<"load_tile"> {
  let summary = "Fills a matrix register";
  let description = [{
    Row `r` comes from `pointer + r * stride`, or without a pointer is 0. `once`
    is a hint that the first cache need not keep these bytes.

    ```mlir
    qkit.with_tiles rows 16 quads 16 {
      qkit.load_tile 6 from %pointer stride 64 {once} : !llvm.ptr
    }
    ```
  }];
  let arguments = (ins Qkit_IntIn<0, 7>:$tile, Optional<Qkit_Pointer>:$pointer,
                       I64Attr:$stride, UnitAttr:$once);
  let assemblyFormat = [{
    $tile (`from` $pointer^)? `stride` $stride attr-dict (`:` type($pointer)^)?
  }];
}

def Qkit_StoreTileOp : Qkit_TileOp<"store_tile"> {
  let summary = "Writes a matrix register to memory";
  let description = [{
    Row `r` goes to `pointer + r * stride`.

    ```mlir
    qkit.with_tiles rows 16 quads 16 {
      qkit.store_tile 3 to %pointer stride 128 : !llvm.ptr
    }
    ```
  }];
  let arguments = (ins Qkit_IntIn<0, 7>:$tile, Qkit_Pointer:$pointer, I64Attr:$stride);
  let assemblyFormat = "$tile `to` $pointer `stride` $stride attr-dict `:` type($pointer)";
}

def Qkit_DotTilesOp : Qkit_TileOp<"dot_tiles"> {
  let summary = "Adds the product of two matrix registers to a third";
  let description = [{
    The innermost step of a `tiles` kernel. With `sums` in register
    `2 * strip + half`, `inputs` in `4 + strip` and `weights` in `6 + half`:

    ```
    sums[r][c] += the sum over q < quads and k < 4 of inputs[r][q][k] * weights[q][c][k]
    ```

    Sums wrap.

    ```mlir
    qkit.with_tiles rows 16 quads 16 {
      qkit.dot_tiles 1, 0
    }
    ```
  }];
  let arguments = (ins Qkit_IntIn<0, 1>:$strip, Qkit_IntIn<0, 1>:$half);
  let assemblyFormat = "$strip `,` $half attr-dict";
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
