//===- LayerOps.td - Ops on windows, rows and channels --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_LAYEROPS_TD
#define QKIT_DIALECT_IR_LAYEROPS_TD

include "qkit/Dialect/IR/QkitOpBase.td"

def Qkit_Sums : RankedTensorOf<[F32, Qkit_Code, I32]>;

def Qkit_ConvOp : Qkit_GraphOp<"conv", [
    DeclareOpInterfaceMethods<Qkit_ContractionOpInterface>,
    DeclareOpInterfaceMethods<Qkit_QuantizableOpInterface, ["takesCodes"]>,
    DeclareOpInterfaceMethods<Qkit_WindowOpInterface>,
    DeclareOpInterfaceMethods<Qkit_WeightedOpInterface>]> {
  let summary = "Two-dimensional convolution";
  let description = [{
    With layout `nhwc` the weights are `[O, KH, KW, C / groups]`; with `nchw`
    they are `[O, C / groups, KH, KW]`. `pads` is `[top, left, bottom, right]`.
    Padding reads as 0.0 or as the input's zero point.

    An output of channel `o` visits its taps `x` and weights `w` in the order
    (kernel row, kernel column, input channel), whatever the layout:

    ```
    // floats
    result = bias[o];  for each tap: result = fma(x, w, result)

    // codes
    sum = bias[o] + the sum of (x - input.zero_point) * (w - weights.zero_point[o])
    v   = f32(sum) * ratio(input.scale * weights.scale[o])
    v   = v + steps(residual) * ratio(residual.scale)       // if there is a residual
    result = store(v)
    ```

    `sum` is exact, however many bits it needs up to 64. A `residual` is added before the one
    rounding, which a separate `qkit.add` cannot do. A result of plain `i32` is the low
    bits of `sum` itself.

    - (C1) The weights and bias have static shapes, with one bias for each
      output channel.
    - (C2) Either all operands and the result are floats, or the input and
      weights are codes and the bias is an integer.
    - (C3) Per-axis weights are quantized along their output channels.
    - (C4) `groups` divides `O`, and the input has `C` channels.
    - (C5) The window fits in the padded image.
    - (C6) `auto_pad` excludes `pads`.
    - (C7) A residual has the result's shape, and needs a quantized input and a
      result that is not `i32`.

    ```mlir
    %y = qkit.conv %x, %weights, %bias {pads = array<i64: 1, 1, 1, 1>}
        : (tensor<?x8x8x3xf32>, tensor<16x3x3x3xf32>, tensor<16xf32>) -> tensor<?x8x8x16xf32>
    ```
  }];
  let arguments = (ins
    Qkit_Images:$input,
    Qkit_Weights<4>:$weights,
    Qkit_Bias:$bias,
    Optional<TensorRankOf<[Qkit_Code], [4]>>:$residual,
    Qkit_Steps:$strides,
    Qkit_Steps:$dilations,
    Qkit_Pads:$pads,
    OptionalAttr<Qkit_AutoPadAttr>:$auto_pad,
    DefaultValuedAttr<ConfinedAttr<I64Attr, [IntPositive]>, "1">:$groups,
    Qkit_DefaultLayout:$layout);
  let results = (outs Qkit_Sums:$result);
  let extraClassDeclaration = [{
    /// Returns the window that it would have on an input of that shape.
    Window getWindowOn(::llvm::ArrayRef<int64_t> input);
  }];
  let hasVerifier = 1;
}

def Qkit_MatMulOp : Qkit_GraphOp<"matmul", [
    DeclareOpInterfaceMethods<Qkit_ContractionOpInterface>,
    DeclareOpInterfaceMethods<Qkit_QuantizableOpInterface, ["takesCodes"]>,
    DeclareOpInterfaceMethods<Qkit_WeightedOpInterface>]> {
  let summary = "Multiplies rows by a matrix";
  let description = [{
    Takes an input `[..., M, K]`, weights `[K, O]` and a bias `[O]` to
    `[..., M, O]`. The arithmetic is that of `qkit.conv`, with the taps in order
    of increasing `K`, and so are constraints (C1) to (C3).

    - (C4) The input has rank 2 or more, and its rows have `K` elements.

    ```mlir
    %y = qkit.matmul %x, %weights, %bias
        : (tensor<?x64xf32>, tensor<64x10xf32>, tensor<10xf32>) -> tensor<?x10xf32>
    ```
  }];
  let arguments = (ins Qkit_Activations:$input, Qkit_Weights<2>:$weights,
                       Qkit_Bias:$bias);
  let results = (outs Qkit_Sums:$result);
  let hasVerifier = 1;
}

def Qkit_BatchMatMulOp : Qkit_GraphOp<"batch_matmul", [
    DeclareOpInterfaceMethods<Qkit_ContractionOpInterface>,
    DeclareOpInterfaceMethods<Qkit_QuantizableOpInterface, ["takesCodes"]>], ["mixesAxis"]> {
  let summary = "Multiplies computed matrices, as attention does";
  let description = [{
    Takes `[..., M, K]` and `[..., K, N]` to `[..., M, N]`, with the products in
    order of increasing `K`:

    ```
    // floats
    result = 0;  for each k: result = fma(lhs, rhs, result)
    // codes
    sum    = the sum of (lhs - lhs.zero_point) * (rhs - rhs.zero_point)
    result = store(f32(sum) * ratio(lhs.scale * rhs.scale))
    ```

    - (C1) The operands have one rank, of 2 or more. They agree in `K`, which is at
      most 2^24, and their leading axes broadcast.
    - (C2) Either both operands and the result are floats, or `rhs` has 8-bit
      codes, and `lhs` too or else 16-bit codes with zero point 0.

    ```mlir
    %y = qkit.batch_matmul %a, %b : (tensor<?x2x3xf32>, tensor<?x3x5xf32>) -> tensor<?x2x5xf32>
    ```
  }];
  let arguments = (ins Qkit_Activations:$lhs, Qkit_Activations:$rhs);
  let results = (outs Qkit_Activations:$result);
  let hasVerifier = 1;
}

class Qkit_PoolOp<string mnemonic, list<Trait> traits = []>
    : Qkit_GraphOp<mnemonic, !listconcat(
        [DeclareOpInterfaceMethods<Qkit_WindowOpInterface>], traits)> {
  dag poolArguments = (ins
    Qkit_Images:$input,
    OptionalAttr<Qkit_Counts<2, 1>>:$kernel,
    Qkit_Steps:$strides,
    Qkit_Pads:$pads,
    OptionalAttr<Qkit_AutoPadAttr>:$auto_pad,
    UnitAttr:$ceil_mode,
    Qkit_DefaultLayout:$layout);
  let results = (outs Qkit_Activations:$result);
}

def Qkit_MaxPoolOp : Qkit_PoolOp<"max_pool", [Qkit_Homogeneous, Qkit_KeepsCodes]> {
  let summary = "Takes the largest value of each window";
  let description = [{
    Padding takes no part. Among floats, NaN wins and +0 is above -0. Without a
    `kernel`, the window is the whole image. `ceil_mode` adds a last window that
    overhangs the padding, if it starts inside the image.

    - (C1) Each pad is smaller than the kernel, so no window is empty.
    - (C2) A window has at most 2^30 elements, and 2^23 along each side.

    Constraints (C5) and (C6) of `qkit.conv` hold too.

    ```mlir
    %y = qkit.max_pool %x {kernel = array<i64: 2, 2>, strides = array<i64: 2, 2>}
        : (tensor<1x8x8x4xf32>) -> tensor<1x4x4x4xf32>
    ```
  }];
  let arguments = poolArguments;
}

def Qkit_AvgPoolOp : Qkit_PoolOp<"avg_pool", [
    Qkit_Homogeneous, DeclareOpInterfaceMethods<Qkit_QuantizableOpInterface, ["takesCodes"]>]> {
  let summary = "Takes the mean of each window";
  let description = [{
    The windows and constraints are those of `qkit.max_pool`. `count` is the
    number of taps in the image, or with `count_pads` in the padded image.

    ```
    // floats: each sum starts from 0, and goes left to right, then top to bottom
    result = (the sum of the sums of the window's rows) / count

    // codes
    sum    = the sum of (x - input.zero_point)
    result = store(f32(sum) * ratio(input.scale) / count)
    ```

    - (C3) A float input has a float result.
    - (C4) A window has at most 2^23 codes of 8 bits, or 2^15 of 16, so that their sum fits 32 bits.

    ```mlir
    %y = qkit.avg_pool %x : (tensor<1x7x7x4xf32>) -> tensor<1x1x1x4xf32>
    ```
  }];
  let arguments = !con(poolArguments, (ins UnitAttr:$count_pads));
  let extraClassDeclaration = [{
    static constexpr int64_t kMostByteTaps = 1 << 23, kMostWordTaps = 1 << 15;

    /// Returns the elements in a window, with `unknownSize` for unknown sizes.
    int64_t countTaps(int64_t unknownSize);
  }];
  let hasVerifier = 1;
}

def Qkit_SoftmaxOp : Qkit_GraphOp<"softmax", [
    Qkit_AxisOpInterface, Qkit_QuantizableOpInterface]> {
  let summary = "Turns each row along an axis into probabilities";
  let description = [{
    ```
    d = x - max(row)                        // floats
    d = f32(x - max(row)) * input.scale     // codes
    p = exp(d) / sum(exp(d))
    result = p, or store(p / result.scale) for codes
    ```

    `sum` adds element `i` into partial sum `i mod 32`, in order, and then adds
    the upper half of the partial sums to the lower half until one is left.
    `exp` is 0 below -87, and otherwise:

    ```
    n = round_half_even(d * 1.44269502)
    r = fma(n, 2.12194440e-4, fma(n, -0.693359375, d))
    exp(d) = 2^n * (the sum of r^k / k! up to k = 7, by Horner's rule with fma)
    ```

    - (C1) `axis` is an axis of the input.
    - (C2) A float input has a float result.

    ```mlir
    %p = qkit.softmax %x {axis = 1} : (tensor<?x10xf32>) -> tensor<?x10xf32>
    ```
  }];
  let arguments = (ins Qkit_Activations:$input, I64Attr:$axis);
  let results = (outs Qkit_Activations:$result);
  let hasVerifier = 1;
}

def Qkit_BatchNormOp : Qkit_GraphOp<"batch_norm"> {
  let summary = "Batch normalization with fixed statistics";
  let description = [{
    For each channel along axis 1:

    ```
    gain   = scale / sqrt(variance + epsilon)
    result = input * gain + (offset - mean * gain)
    ```

    With constant parameters, the canonical form is that `qkit.mul` and
    `qkit.add`.

    - (C1) The input has rank 2 or more, and each parameter has one value for
      each channel.

    ```mlir
    %y = qkit.batch_norm %x, %gains, %offsets, %offsets, %gains {epsilon = 1.0e-5 : f32}
        : (tensor<2x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>)
        -> tensor<2x4xf32>
    ```
  }];
  let arguments = (ins Qkit_FloatTensor:$input,
                       TensorRankOf<[F32], [1]>:$scale,
                       TensorRankOf<[F32], [1]>:$offset,
                       TensorRankOf<[F32], [1]>:$mean,
                       TensorRankOf<[F32], [1]>:$variance,
                       F32Attr:$epsilon);
  let results = (outs Qkit_FloatTensor:$result);
  let hasCanonicalizeMethod = 1;
}

#endif // QKIT_DIALECT_IR_LAYEROPS_TD
