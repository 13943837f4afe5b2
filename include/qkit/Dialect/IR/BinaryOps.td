//===- BinaryOps.td - Networks of one-bit values --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_BINARYOPS_TD
#define QKIT_DIALECT_IR_BINARYOPS_TD

include "qkit/Dialect/IR/QkitOpBase.td"

//===----------------------------------------------------------------------===//
// Floats that take two values
//===----------------------------------------------------------------------===//

def Qkit_TrainedTensor : RankedTensorOf<[F32, F64]>;

def Qkit_StepOp : Qkit_PointwiseOp<"step", [Qkit_Monotonic, Qkit_Thresholding]> {
  let summary = "Chooses one of two values by a threshold";
  let description = [{
    ```
    result = input > threshold ? above : below      // or >=, if inclusive
    ```

    So NaN gives `below`. The operands broadcast like those of `qkit.add`.

    ```mlir
    %y = qkit.step %x, %zero, %one, %minus_one {inclusive}
        : (tensor<2x4xf32>, tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<2x4xf32>
    ```
  }];
  let arguments = (ins Qkit_FloatTensor:$input, Qkit_FloatTensor:$threshold,
                       Qkit_FloatTensor:$above, Qkit_FloatTensor:$below,
                       UnitAttr:$inclusive);
  let results = (outs Qkit_FloatTensor:$result);
}

def Qkit_SignOp : Qkit_PointwiseOp<"sign", [Qkit_Monotonic, Qkit_Thresholding]> {
  let summary = "The sign of ONNX and PyTorch, which has three values";
  let description = [{
    ```
    result = input > 0 ? 1 : input < 0 ? -1 : input     // zeros and NaN pass
    ```

    ```mlir
    %y = qkit.sign %x : (tensor<4xf32>) -> tensor<4xf32>
    ```
  }];
  let arguments = (ins Qkit_FloatTensor:$input);
  let results = (outs Qkit_FloatTensor:$result);
}

def Qkit_BinarizeWeightsOp : Qkit_GraphOp<"binarize_weights", [
    AllElementTypesMatch<["input", "result"]>]> {
  let summary = "Replaces weights by their signs, times their mean magnitude";
  let description = [{
    NNCF's binarization. `xnor` takes a mean for each index along `axis`, which
    counts the output channels, and `dorefa` one for the whole tensor. The
    gradient of the result passes to the input unchanged, and so needs no op.

    ```
    a      = sum(|input|) / count       // in f64, then rounded to the element type
    result = input > 0 ? a : -a
    ```

    **A sum by channel** is in `f64`. It sees the tensor as `[outer, C, inner]`,
    and adds the terms of a channel in row-major order, each into partial sum
    `i mod 8` for its inner index `i`. It then adds the upper half of the
    partial sums to the lower half until one is left. A sum of the whole tensor
    adds those of the channels in order.

    - (C1) `axis` is an axis of the input.

    ```mlir
    %b = qkit.binarize_weights %w {scaling = #qkit.scaling<xnor>}
        : (tensor<16x8x3x3xf32>) -> tensor<16x8x3x3xf32>
    ```
  }];
  let arguments = (ins Qkit_TrainedTensor:$input, Qkit_ScalingAttr:$scaling,
                       DefaultValuedAttr<I64Attr, "0">:$axis);
  let results = (outs Qkit_TrainedTensor:$result);
}

def Qkit_BinarizeActivationsOp : Qkit_GraphOp<"binarize_activations", [
    Qkit_Thresholding,
    Qkit_Pointwise,
    AllElementTypesMatch<["input", "scale", "thresholds", "result"]>]> {
  let summary = "Replaces activations by 0 or a scale";
  let description = [{
    NNCF's binarization, in the arithmetic of the element type:

    ```
    result = input > thresholds * scale ? scale : 0
    ```

    With constant parameters of `f32`, the canonical form is a `qkit.step`.

    - (C1) `scale` has one element, and no more axes than the input.
    - (C2) `thresholds` has the input's rank, and one value for each index of
      one of its axes, as `[1, C, 1, 1]` has. Or it has one value for all.

    ```mlir
    %y = qkit.binarize_activations %x, %scale, %thresholds
        : (tensor<?x8x4x4xf32>, tensor<1xf32>, tensor<1x8x1x1xf32>) -> tensor<?x8x4x4xf32>
    ```
  }];
  let arguments = (ins Qkit_TrainedTensor:$input, Qkit_TrainedTensor:$scale,
                       Qkit_TrainedTensor:$thresholds);
  let results = (outs Qkit_TrainedTensor:$result);
  let hasCanonicalizeMethod = 1;
}

def Qkit_BinarizeActivationsGradOp : Qkit_GraphOp<"binarize_activations_grad", [
    AllElementTypesMatch<["input", "scale", "thresholds", "gradient", "result"]>,
    AllTypesMatch<["scale", "scale_gradient"]>,
    AllTypesMatch<["thresholds", "thresholds_gradient"]>]> {
  let summary = "NNCF's surrogate gradients of binarize_activations";
  let description = [{
    Gives the gradients of the input, the scale and the thresholds. With `x` the
    input, `y` the forward result, `s` the scale, `g` the `gradient` of `y`, and
    the sums of `qkit.binarize_weights`, rounded to the element type at the end:

    ```
    result              = 0 <= x <= s ? g : 0
    scale_gradient      = the whole sum of g * (x <= s ? (y - x) / s : 1)
    thresholds_gradient = 0 - the sum by channel of (0 < x < s ? g : 0)
    ```

    With one threshold for all, there is one channel, and every axis is inner.
    The constraints of `qkit.binarize_activations` hold, and:

    - (C3) `gradient` has the input's shape.

    ```mlir
    %dx, %ds, %dt = qkit.binarize_activations_grad %x, %scale, %thresholds, %dy
        : (tensor<2x8xf64>, tensor<1xf64>, tensor<1x8xf64>, tensor<2x8xf64>)
        -> (tensor<2x8xf64>, tensor<1xf64>, tensor<1x8xf64>)
    ```
  }];
  let arguments = (ins Qkit_TrainedTensor:$input, Qkit_TrainedTensor:$scale,
                       Qkit_TrainedTensor:$thresholds, Qkit_TrainedTensor:$gradient);
  let results = (outs Qkit_TrainedTensor:$result, Qkit_TrainedTensor:$scale_gradient,
                      Qkit_TrainedTensor:$thresholds_gradient);
  let extraClassDeclaration = [{
    /// Returns the axis along which the thresholds differ, if they do.
    std::optional<int64_t> getChannelAxis();
  }];
}

//===----------------------------------------------------------------------===//
// Packed bits
//===----------------------------------------------------------------------===//

def Qkit_PackBitsOp : Qkit_GraphOp<"pack_bits", [
    Qkit_Monotonic, Qkit_Thresholding,
    Qkit_Pointwise, AllElementTypesMatch<["input", "thresholds"]>]> {
  let summary = "Compares values with thresholds, giving one bit for each";
  let description = [{
    ```
    result = input > thresholds
    ```

    The operands broadcast like those of `qkit.add`. Between kernels, a tensor of
    `i1` holds eight indices of its last axis in a byte. A model gives it to its
    caller as bytes of 0 and 1.

    - (C1) The result has an axis.

    ```mlir
    %bits = qkit.pack_bits %x, %thresholds : (tensor<?x33xf32>, tensor<33xf32>) -> tensor<?x33xi1>
    ```
  }];
  let arguments = (ins RankedTensorOf<[F32, I32]>:$input,
                       RankedTensorOf<[F32, I32]>:$thresholds);
  let results = (outs RankedTensorOf<[I1]>:$result);
}

def Qkit_BinaryConvOp : Qkit_GraphOp<"binary_conv", [
    DeclareOpInterfaceMethods<Qkit_ContractionOpInterface>,
    Qkit_WindowOpInterface,
    Qkit_BinaryOpInterface]> {
  let summary = "Two-dimensional convolution of bits";
  let description = [{
    The input is `[N, H, W, C]` and the weights are `[O, KH, KW, C]`, with the
    window of `qkit.conv`. A weight of 1 stands for +1, and of 0 for -1. An input
    of 1 stands for 1, and of 0 for 0 (`zero_one`) or -1 (`plus_minus_one`).
    Padding stands for 0 in both. The result is the exact sum of the products.

    - (C1) The weights have a static shape, and at most 2^24 of them meet in a
      sum, which is then exact as `f32` too.
    - (C2) The input has `C` channels.

    Constraints (C5) and (C6) of `qkit.conv` hold too.

    ```mlir
    %sums = qkit.binary_conv %bits, %weights
        {levels = #qkit.levels<plus_minus_one>, pads = array<i64: 1, 1, 1, 1>}
        : (tensor<?x8x8x33xi1>, tensor<16x3x3x33xi1>) -> tensor<?x8x8x16xi32>
    ```
  }];
  let arguments = (ins
    TensorRankOf<[I1], [4]>:$input,
    TensorRankOf<[I1], [4]>:$weights,
    Qkit_LevelsAttr:$levels,
    Qkit_Steps:$strides,
    Qkit_Steps:$dilations,
    Qkit_Pads:$pads,
    OptionalAttr<Qkit_AutoPadAttr>:$auto_pad);
  let results = (outs RankedTensorOf<[F32, I32]>:$result);
  let extraClassDeclaration = [{
    Layout getLayout() { return Layout::NHWC; }
    Window getWindow();
  }];
}

def Qkit_BinaryMatMulOp : Qkit_GraphOp<"binary_matmul", [
    DeclareOpInterfaceMethods<Qkit_ContractionOpInterface>,
    Qkit_BinaryOpInterface]> {
  let summary = "Multiplies rows of bits by a matrix of bits";
  let description = [{
    Takes an input `[..., M, K]` and weights `[O, K]` to `[..., M, O]`. The
    arithmetic is that of `qkit.binary_conv`, and so is constraint (C1).

    - (C2) The input has rank 2 or more, and its rows have `K` elements.

    ```mlir
    %sums = qkit.binary_matmul %bits, %weights {levels = #qkit.levels<zero_one>}
        : (tensor<?x784xi1>, tensor<64x784xi1>) -> tensor<?x64xf32>
    ```
  }];
  let arguments = (ins RankedTensorOf<[I1]>:$input, TensorRankOf<[I1], [2]>:$weights,
                       Qkit_LevelsAttr:$levels);
  let results = (outs RankedTensorOf<[F32, I32]>:$result);
}

#endif // QKIT_DIALECT_IR_BINARYOPS_TD
