//===- IndexingOps.td - Ops that compute or follow indices ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_INDEXINGOPS_TD
#define QKIT_DIALECT_IR_INDEXINGOPS_TD

include "qkit/Dialect/IR/QkitOpBase.td"

def Qkit_CumSumOp : Qkit_GraphOp<"cumsum", [
    Qkit_AxisOpInterface, AllElementTypesMatch<["input", "result"]>]> {
  let summary = "Gives the running sums along an axis";
  let description = [{
    From `sum = 0`, for each index `i` of the axis in ascending order, or with
    `reverse` in descending order:

    ```
    before    = sum
    sum       = sum + input[i]          // integers wrap
    result[i] = exclusive ? before : sum
    ```

    - (C1) `axis` is an axis of the input.

    ```mlir
    %positions = qkit.cumsum %mask {axis = 1, exclusive}
        : (tensor<2x4xi64>) -> tensor<2x4xi64>
    ```
  }];
  let arguments = (ins RankedTensorOf<[F32, I32, I64]>:$input, I64Attr:$axis,
                       UnitAttr:$exclusive, UnitAttr:$reverse);
  let results = (outs RankedTensorOf<[F32, I32, I64]>:$result);
}

def Qkit_GatherOp : Qkit_GraphOp<"gather", [AllElementTypesMatch<["input", "result"]>],
                                ["mixesAxis"]> {
  let summary = "Reads an axis at indices that are data";
  let description = [{
    For three axes and `axis = 1`:

    ```
    result[i, j, k] = input[i, indices[i, j, k], k]
    ```

    On the other axes, the operands broadcast like those of `qkit.add`. So
    indices of shape `[N, 1]` take whole rows of a matrix. A negative index counts
    from the end of the axis. The run fails if an element of the result has an
    index outside `[-n, n)`.

    - (C1) `axis` is an axis of the input.
    - (C2) The operands have one rank, and broadcast on the other axes.

    ```mlir
    %rows = qkit.gather %x, %indices {axis = 0}
        : (tensor<10x4xf32>, tensor<3x1xi64>) -> tensor<3x4xf32>
    ```
  }];
  let arguments = (ins Qkit_Data:$input, RankedTensorOf<[I32, I64]>:$indices,
                       I64Attr:$axis);
  let results = (outs Qkit_Data:$result);
}

def Qkit_Rows : TensorRankOf<[Qkit_Plain, Qkit_Code], [2]>;

def Qkit_ScatterOp : Qkit_GraphOp<"scatter", [
    AllElementTypesMatch<["input", "updates", "result"]>]> {
  let summary = "Updates the rows of a matrix at indices that are data";
  let description = [{
    The result starts as `input`. Then, for each `i` in order, each element `u` of
    row `i` of `updates` changes the element `x` in row `indices[i]`:

    | `reduction` | `x` becomes |
    |---|---|
    | `none` | `u`, so the last update of a row wins |
    | `add`, `mul` | `x + u` and `x * u`, where integers wrap |
    | `min` | `u`, if `u < x` or `u` is NaN |
    | `max` | `u`, if `u > x` or `u` is NaN |

    Indices are read as by `qkit.gather`, and make the run fail likewise.

    - (C1) The shapes are `[R, D]`, `[N]` and `[N, D]`.
    - (C2) With a reduction, the elements are `f32`, `i32` or `i64`.

    ```mlir
    %y = qkit.scatter %x, %indices, %rows {reduction = #qkit.reduction<add>}
        : (tensor<10x4xf32>, tensor<3xi64>, tensor<3x4xf32>) -> tensor<10x4xf32>
    ```
  }];
  let arguments = (ins
    Qkit_Rows:$input,
    TensorRankOf<[I32, I64], [1]>:$indices,
    Qkit_Rows:$updates,
    DefaultValuedAttr<Qkit_ReductionAttr, "::qkit::ScatterReduction::None">:$reduction);
  let results = (outs Qkit_Rows:$result);
  let hasVerifier = 1;
}

#endif // QKIT_DIALECT_IR_INDEXINGOPS_TD
