//===- DataOps.td - Ops that hold or move data ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_DATAOPS_TD
#define QKIT_DIALECT_IR_DATAOPS_TD

include "mlir/IR/BuiltinAttributeInterfaces.td"
include "qkit/Dialect/IR/QkitOpBase.td"

def Qkit_ConstantOp : Qkit_Op<"constant", [ConstantLike]> {
  let summary = "A tensor of known values";
  let description = [{
    Builtin attributes cannot hold quantized elements, so `value` holds their
    storage type. Large values are `dense_resource` blobs, but for bits, which
    `dense` packs.

    - (C1) `value` is dense, and has the result's shape and storage type.
    - (C2) A blob is present and aligned, and has exactly the bytes of that
      shape. A splat has at most 2^28 elements.
    - (C3) Every code lies in the result's storage range.

    ```mlir
    %w = qkit.constant dense<[1, -2]> : tensor<2xi8>
        as tensor<2x!quant.uniform<i8:f32, 0.5>>
    ```
  }];
  let arguments = (ins ElementsAttr:$value);
  let results = (outs Qkit_AnyTensor:$result);
  let builders = [
    OpBuilder<(ins "const Tensor &":$tensor, "::mlir::Type":$elementType)>
  ];
  let extraClassDeclaration = [{
    /// Returns the values, which stay valid as long as the context.
    Tensor getTensor();
  }];
  let assemblyFormat = "attr-dict $value `` custom<ConstantType>(ref($value), type($result))";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Qkit_ReshapeOp : Qkit_GraphOp<"reshape", [Qkit_Rearrangement, Qkit_SizedOpInterface]> {
  let summary = "Gives the same row-major elements another shape";
  let description = [{
    In `shape`, the number 0 copies the input's dimension at that position, and
    the number -1 takes whatever is left. An `index` stands for itself.

    - (C1) `shape` has at most one -1, nothing below it, and a 0 only where the
      input has a dimension. No `index` is negative.
    - (C2) The number of elements stays the same, and settles what -1 takes.
    - (C3) Bits fill whole bytes along the last axis, before and after.

    ```mlir
    %y = qkit.reshape %x to [0, -1] : (tensor<?x2x3xf32>) -> tensor<?x6xf32>
    %batch = qkit.dim %x, 0 : tensor<?x2x3xf32>
    %z = qkit.reshape %y to [2, %batch, 3] : (tensor<?x6xf32>) -> tensor<2x?x3xf32>
    ```
  }];
  let arguments = (ins RankedTensorOf<[Qkit_Plain, Qkit_PerTensorCode, I1]>:$input,
                       Variadic<Index>:$sizes, DenseI64ArrayAttr:$shape);
  let builders = [
    OpBuilder<(ins "::mlir::Type":$type, "::mlir::Value":$input,
                   "::llvm::ArrayRef<int64_t>":$shape), [{
      build($_builder, $_state, type, input, ::mlir::ValueRange(), shape);
    }]>
  ];
  let extraClassDeclaration = Qkit_SizeList<"Shape">.methods;
  let assemblyFormat = [{
    $input custom<Sizes>("\"to\"", $sizes, $shape) attr-dict `:`
    functional-type($input, $result)
  }];
  let results = (outs RankedTensorOf<[Qkit_Plain, Qkit_PerTensorCode, I1]>:$result);
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Qkit_TransposeOp : Qkit_GraphOp<"transpose", [Qkit_Rearrangement], ["mixesAxis"]> {
  let summary = "Permutes axes";
  let description = [{
    Axis `i` of the result is axis `permutation[i]` of the input. The axis of a
    per-axis type moves with it.

    - (C1) `permutation` holds each axis of the input once.
    - (C2) The element type is otherwise unchanged.
    - (C3) The elements are not bits.

    ```mlir
    %y = qkit.transpose %x {permutation = array<i64: 0, 2, 3, 1>}
        : (tensor<1x3x8x8xf32>) -> tensor<1x8x8x3xf32>
    ```
  }];
  let arguments = (ins Qkit_AnyTensor:$input, DenseI64ArrayAttr:$permutation);
  let results = (outs Qkit_AnyTensor:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$input, "::llvm::ArrayRef<int64_t>":$permutation)>
  ];
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Qkit_ConcatOp : Qkit_GraphOp<"concat", [Qkit_DataMovement, Qkit_AxisOpInterface]> {
  let summary = "Joins tensors along an axis";
  let description = [{
    - (C1) There is an input, and `axis` is one of its axes.
    - (C2) The inputs agree in every other dimension.

    ```mlir
    %y = qkit.concat %a, %b {axis = 1} : (tensor<2x3xf32>, tensor<2x5xf32>) -> tensor<2x8xf32>
    ```
  }];
  let arguments = (ins Variadic<Qkit_Data>:$inputs, I64Attr:$axis);
  let results = (outs Qkit_Data:$result);
  let hasFolder = 1;
}

#endif // QKIT_DIALECT_IR_DATAOPS_TD
