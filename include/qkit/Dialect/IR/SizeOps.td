//===- SizeOps.td - Sizes as values ------------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_SIZEOPS_TD
#define QKIT_DIALECT_IR_SIZEOPS_TD

include "qkit/Dialect/IR/QkitOpBase.td"

def Qkit_DimOp : Qkit_Op<"dim"> {
  let summary = "The size of an axis";
  let description = [{
    It reads no element.

    - (C1) `axis` is an axis of the input.

    ```mlir
    %length = qkit.dim %x, 1 : tensor<2x4xf32>
    ```
  }];
  let arguments = (ins Qkit_AnyTensor:$input, I64Attr:$axis);
  let results = (outs Index:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$input, "int64_t":$axis), [{
      build($_builder, $_state, $_builder.getIndexType(), input, axis);
    }]>
  ];
  let assemblyFormat = "$input `,` $axis attr-dict `:` type($input)";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Qkit_SizeOp : Qkit_Op<"size", [Qkit_SizedOpInterface]> {
  let summary = "Computes on sizes";
  let description = [{
    Combines its values from left to right. The arithmetic is exact, and the run
    fails if a size does not fit 64 bits. `div` rounds down, and its result is
    unspecified for a divisor of 0. `broadcast` takes two sizes that are equal,
    or of which one is 1, and gives the other.

    - (C1) There is a value.

    ```mlir
    %batch = qkit.dim %x, 0 : tensor<2x4xf32>
    %rows = qkit.size mul [%batch, 12]
    ```
  }];
  let arguments = (ins Qkit_SizeKind:$kind, Variadic<Index>:$sizes,
                       DenseI64ArrayAttr:$values);
  let results = (outs Index:$result);
  let builders = [
    OpBuilder<(ins "SizeOperation":$operation,
                   "::llvm::ArrayRef<::mlir::OpFoldResult>":$values)>
  ];
  let extraClassDeclaration = Qkit_SizeList<"Values">.methods # [{
    SizeOperation getSizeOperation() { return static_cast<SizeOperation>(getKind()); }
  }];
  let assemblyFormat = "$kind custom<DynamicIndexList>($sizes, $values) attr-dict";
  let hasVerifier = 1;
}

def Qkit_RequireOp : Op<Qkit_Dialect, "require", [Qkit_SizedOpInterface]> {
  let summary = "Refuses inputs whose sizes are not so";
  let description = [{
    The first size must equal the second, or with `at_most` not exceed it.
    `qkit-specialize-shapes` records in this way what it has taken for granted.

    ```mlir
    %length = qkit.dim %x, 1 : tensor<2x4xf32>
    qkit.require at_most [%length, 512]
    ```
  }];
  let arguments = (ins UnitAttr:$at_most, Variadic<Index>:$sizes,
                       ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>]>:$values);
  let extraClassDeclaration = Qkit_SizeList<"Values">.methods;
  let assemblyFormat = [{
    (`at_most` $at_most^) : (`equal`)? custom<DynamicIndexList>($sizes, $values) attr-dict
  }];
  let hasVerifier = 1;
}

def Qkit_FromSizesOp : Qkit_GraphOp<"from_sizes", [Qkit_SizedOpInterface]> {
  let summary = "Makes data of sizes";
  let description = [{
    This is ONNX's Shape.

    ```mlir
    %length = qkit.dim %x, 1 : tensor<2x4xf32>
    %shape = qkit.from_sizes [2, %length] : tensor<2xi64>
    ```
  }];
  let arguments = (ins Variadic<Index>:$sizes, DenseI64ArrayAttr:$values);
  let results = (outs TensorRankOf<[I64], [1]>:$result);
  let extraClassDeclaration = Qkit_SizeList<"Values">.methods;
  let assemblyFormat = "custom<DynamicIndexList>($sizes, $values) attr-dict `:` type($result)";
}

def Qkit_IotaOp : Qkit_GraphOp<"iota", [DeclareOpInterfaceMethods<Qkit_SizedOpInterface>]> {
  let summary = "Counts from 0";
  let description = [{
    Gives `[0, 1, ..., size - 1]`, such as the positions in a sequence.

    - (C1) `size` is not negative.

    ```mlir
    %length = qkit.dim %x, 1 : tensor<2x4xf32>
    %positions = qkit.iota %length : tensor<?xi64>
    ```
  }];
  let arguments = (ins Variadic<Index>:$sizes, I64Attr:$size);
  let results = (outs TensorRankOf<[I64], [1]>:$result);
  let assemblyFormat = "custom<Size>($sizes, $size) attr-dict `:` type($result)";
}

def Qkit_BroadcastOp : Qkit_GraphOp<"broadcast", [
    Qkit_DataMovement, Qkit_SizedOpInterface], ["mixesAxis"]> {
  let summary = "Repeats a tensor along axes";
  let description = [{
    The input and `shape` broadcast against each other as in NumPy, so a 1 in
    `shape` keeps what the input has. This is ONNX's Expand.

    - (C1) No size is negative, and the shapes broadcast.

    ```mlir
    %length = qkit.dim %x, 1 : tensor<2x4xf32>
    %y = qkit.broadcast %x to [%length, 1, 1] : (tensor<2x4xf32>) -> tensor<?x2x4xf32>
    ```
  }];
  let arguments = (ins Qkit_Data:$input, Variadic<Index>:$sizes, DenseI64ArrayAttr:$shape);
  let results = (outs Qkit_Data:$result);
  let extraClassDeclaration = Qkit_SizeList<"Shape">.methods;
  let assemblyFormat = [{
    $input `to` custom<DynamicIndexList>($sizes, $shape) attr-dict `:`
    functional-type($input, $result)
  }];
  let hasFolder = 1;
}

#endif // QKIT_DIALECT_IR_SIZEOPS_TD
