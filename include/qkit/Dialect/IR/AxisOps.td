//===- AxisOps.td - Ops that work along one axis --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_AXISOPS_TD
#define QKIT_DIALECT_IR_AXISOPS_TD

include "qkit/Dialect/IR/QkitOpBase.td"

class Qkit_SelectionOp<string mnemonic, list<Trait> traits = []>
    : Qkit_GraphOp<mnemonic, !listconcat(
        [Qkit_DataMovement, Qkit_AxisOpInterface,
         DeclareOpInterfaceMethods<Qkit_SelectionOpInterface>], traits)> {
  let results = (outs Qkit_Data:$result);
}

def Qkit_SliceOp : Qkit_SelectionOp<"slice", [
    DeclareOpInterfaceMethods<Qkit_SizedOpInterface>]> {
  let summary = "Takes evenly spaced indices of an axis";
  let description = [{
    Takes `start`, `start + step` and so on, short of `end`. As in ONNX, a
    negative bound counts from the end of the axis, and both are then moved into
    it: `start` to `[0, n]` and `end` to `[0, n]`, or going backwards to
    `[0, n - 1]` and `[-1, n - 1]`.

    - (C1) `axis` is an axis of the input.
    - (C2) `step` is not 0.

    ```mlir
    %y = qkit.slice %x from -1 to 0 {axis = 1, step = -2}
        : (tensor<2x4xf32>) -> tensor<2x2xf32>
    ```
  }];
  let arguments = (ins Qkit_Data:$input, Variadic<Index>:$sizes, I64Attr:$axis,
                       I64Attr:$start, I64Attr:$end,
                       DefaultValuedAttr<I64Attr, "1">:$step);
  let extraClassDeclaration = [{
    /// Returns the first index that it takes, and how many.
    std::pair<Size, Size> resolve(SizeAnalysis &analysis);
  }];
  let assemblyFormat = [{
    $input custom<Bounds>($sizes, $start, $end) attr-dict `:` functional-type($input, $result)
  }];
}

def Qkit_TakeOp : Qkit_SelectionOp<"take"> {
  let summary = "Takes listed indices of an axis";
  let description = [{
    Index `i` of the result is index `indices[i]` of the input. This shuffles
    channels, repeats pixels, and tiles.

    - (C1) `axis` is an axis of the input.
    - (C2) Each index lies in `[0, n)`.

    ```mlir
    %y = qkit.take %x {axis = 1, indices = array<i64: 3, 0, 0>}
        : (tensor<2x4xf32>) -> tensor<2x3xf32>
    ```
  }];
  let arguments = (ins Qkit_Data:$input, I64Attr:$axis, DenseI64ArrayAttr:$indices);
}

def Qkit_PadOp : Qkit_SelectionOp<"pad", [Qkit_SizedOpInterface]> {
  let summary = "Lengthens an axis at both ends";
  let description = [{
    `pads` is `[before, after]`. With two at each end, `[1, 2, 3]` becomes:

    | `border` | Result |
    |---|---|
    | `zero` | `0 0 1 2 3 0 0`, where codes get their zero point |
    | `edge` | `1 1 1 2 3 3 3` |
    | `reflect` | `3 2 1 2 3 2 1` |
    | `wrap` | `2 3 1 2 3 1 2` |

    - (C1) `axis` is an axis of the input.
    - (C2) No pad is negative, and only zeros pad an empty axis.

    ```mlir
    %y = qkit.pad %x by [2, 1] {axis = 1, border = #qkit.border<edge>}
        : (tensor<2x4xf32>) -> tensor<2x7xf32>
    ```
  }];
  let arguments = (ins Qkit_Data:$input, Variadic<Index>:$sizes, I64Attr:$axis,
                       ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>]>:$pads,
                       DefaultValuedAttr<Qkit_BorderAttr, "::qkit::Border::Zero">:$border);
  let extraClassDeclaration = Qkit_SizeList<"Pads">.methods;
  let assemblyFormat = [{
    $input custom<Sizes>("\"by\"", $sizes, $pads) attr-dict `:`
    functional-type($input, $result)
  }];
}

def Qkit_ResizeOp : Qkit_GraphOp<"resize", [
    Qkit_Homogeneous, Qkit_QuantizableOpInterface,
    Qkit_AxisOpInterface, DeclareOpInterfaceMethods<Qkit_SizedOpInterface>]> {
  let summary = "Resamples an axis";
  let description = [{
    Takes `n` indices to `m`: its `size`, or else `floor(n * scale)`. Without a
    `scale`, that is `m / n`. Index `i` of the result lies at `x` in the input:

    | `coordinates` | `x` |
    |---|---|
    | `half_pixel` | `(i + 0.5) / scale - 0.5` |
    | `half_pixel_symmetric` | that, plus `n / 2 * (1 - m / (scale * n))` |
    | `pytorch_half_pixel` | as `half_pixel`, but 0 if `m` is 1 |
    | `tf_half_pixel_for_nn` | `(i + 0.5) / scale` |
    | `align_corners` | `i * (n - 1) / (m - 1)`, or 0 if `m` is 1 |
    | `asymmetric` | `i / scale` |

    The filters `floor`, `ceil`, `round_prefer_floor` and `round_prefer_ceil` have
    one tap, at `x` rounded that way. For them, `x` is an exact fraction unless a
    `scale` is given. `linear` has the radius `r = 1`, and `cubic` has `r = 2`. With
    `antialias` and a scale below 1, `s` is the scale, and otherwise 1. The taps
    are the `ceil(r / s)` indices up to `floor(x)`, and as many after it. Tap `j`
    has no weight unless `d = |j - x| * s` is below `r`, and then, with `a` the
    `cubic_coefficient`:

    ```
    linear(d) = 1 - d
    cubic(d)  = d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1
                       : ((a * d - 5 * a) * d + 8 * a) * d - 4 * a
    ```

    A tap outside the input reads its edge, and with `exclude_outside` has no
    weight. With that or `antialias`, weights are divided by their sum. Then:

    ```
    sum = -0;  for each tap in order: sum = fma(weight, steps(tap), sum)
    result = store(sum * ratio(input.scale))      // or sum, for floats
    ```

    A filter of one tap on a known size is canonically a `qkit.take`.

    - (C1) `axis` is an axis of the input.
    - (C2) There is a `size` or a `scale`. A scale is in `[2^-24, 2^24]`, `n` is
      not 0, and `m` is in `[1, 2^24]`.
    - (C3) A float input has a float result.

    ```mlir
    %y = qkit.resize %x {axis = 1, scale = 2.0 : f32, filter = #qkit.filter<linear>}
        : (tensor<2x4xf32>) -> tensor<2x8xf32>
    ```
  }];
  let arguments = (ins
    Qkit_Activations:$input,
    Variadic<Index>:$sizes,
    I64Attr:$axis,
    OptionalAttr<I64Attr>:$size,
    OptionalAttr<F32Attr>:$scale,
    Qkit_FilterAttr:$filter,
    DefaultValuedAttr<Qkit_CoordinatesAttr, "::qkit::Coordinates::HalfPixel">:$coordinates,
    DefaultValuedAttr<F32Attr, "-0.75">:$cubic_coefficient,
    UnitAttr:$antialias,
    UnitAttr:$exclude_outside);
  let results = (outs Qkit_Activations:$result);
  let extraClassDeclaration = [{
    struct Tap {
      int64_t source;
      float weight;
    };
    /// Returns the taps of an index of the result. All have equally many.
    ::llvm::SmallVector<Tap> getTaps(int64_t index);
    bool interpolates() {
      return getFilter() == Filter::Linear || getFilter() == Filter::Cubic;
    }
  }];
  let assemblyFormat = [{
    $input (`to` custom<Size>($sizes, $size)^)? attr-dict `:` functional-type($input, $result)
  }];
  let hasCanonicalizeMethod = 1;
  let hasVerifier = 1;
}

def Qkit_ReduceOp : Qkit_GraphOp<"reduce", [Qkit_AxisOpInterface]> {
  let summary = "Combines the elements along an axis";
  let description = [{
    The axis stays, with size 1. `sum` and `product` combine in the order of the
    sum of `qkit.softmax`, from 0 or 1, and integers wrap. `mean` is `sum / n`.
    For `max`, NaN wins and +0 is above -0. `argmax` is the first index that
    holds a NaN or equals `max`, and `last_argmax` the last. `max_abs` is the `max`
    of 0 and the magnitudes.

    - (C1) `axis` is an axis of the input.
    - (C2) An index is an `i64`. Any other result has the input's element type.
    - (C3) A `mean` and a `max_abs` are of floats.
    - (C4) The axis is not empty for an index. The `max` of nothing is the lowest
      value of the type, and its `mean` is NaN.

    ```mlir
    %y = qkit.reduce %x {axis = 1, combiner = #qkit.combiner<mean>}
        : (tensor<2x4xf32>) -> tensor<2x1xf32>
    ```
  }];
  let arguments = (ins RankedTensorOf<[F32, I64]>:$input, I64Attr:$axis,
                       Qkit_CombinerAttr:$combiner);
  let results = (outs RankedTensorOf<[F32, I64]>:$result);
  let extraClassDeclaration = [{
    bool givesIndex() {
      return getCombiner() == Combiner::ArgMax || getCombiner() == Combiner::LastArgMax;
    }
  }];
  let hasVerifier = 1;
}

#endif // QKIT_DIALECT_IR_AXISOPS_TD
