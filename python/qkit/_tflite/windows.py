"""Convolution and pooling."""

from typing import Any

import numpy as np

from qkit._importing import padding
from qkit._importing.builder import Builder
from qkit._importing.idioms import as_images
from qkit._importing.operands import Operand, UnsupportedError, as_array, as_integers
from qkit._importing.subpixels import Axis, Subpixels
from qkit._importing.weights import Meaning, Weights
from qkit._tflite.codes import layer
from qkit._tflite.graph import Options


def conv(
    build: Builder, options: Options, x: Operand, w: Weights, b: Operand | None = None
) -> Operand:
    return _convolve(build, options, x, of_rank(w, 4), b)


def depthwise_conv(
    build: Builder, options: Options, x: Operand, w: Weights, b: Operand | None = None
) -> Operand:
    """The shapes give the depth multiplier. The runtime, too, ignores the option of that name."""
    if len(of_rank(w, 4).values) != 1:
        raise ValueError(f"its weights must be [1, H, W, C], but are {list(w.values.shape)}")
    return _convolve(build, options, x, w.transpose(3, 1, 2, 0), b)


def transposed_conv(
    build: Builder,
    options: Options,
    shape: Operand,
    w: Weights,
    x: Operand,
    b: Operand | None = None,
) -> Operand:
    images, weights = as_images(build.tensor(x)), of_rank(w, 4).transpose(3, 0, 1, 2)
    sizes, strides = as_integers(shape, "sizes"), _strides(options)
    if len(sizes) != 4 or weights.values.size == 0:
        raise ValueError(f"it cannot give {sizes} with weights of shape {list(w.values.shape)}")
    is_same, axes = "auto_pad" in _window_geometry(options), []
    for size, wanted, taps, stride in zip(
        images.shape[1:3], sizes[1:3], weights.values.shape[2:], strides, strict=True
    ):
        # It is the gradient of a convolution from the wanted size.
        before, after = padding.same_pads(wanted, taps, stride) if is_same else (0, 0)
        if not isinstance(size, int):
            raise UnsupportedError("images of a symbolic size")
        if (before + wanted + after - taps) // stride + 1 != size:
            raise ValueError(f"it cannot take {list(images.shape)} to {sizes}")
        axes.append(Axis(taps, stride, 1, (before, (size - 1) * stride + taps - before - wanted)))

    plan = Subpixels(axes[0], axes[1], groups=1)
    filters = _phase_filters(build, plan, weights).transpose(0, 2, 3, 1)
    bias = None if b is None else plan.by_channel(as_array(b, "biases"))
    sums = layer(build, "conv", images, filters, bias, channel_axis=0, **plan.geometry)
    return plan.interleave(build, sums, images.shape[1:3])


def max_pool(build: Builder, options: Options, x: Operand) -> Operand:
    return _pool("max_pool", build, options, x)


def average_pool(build: Builder, options: Options, x: Operand) -> Operand:
    return _pool("avg_pool", build, options, x)


def of_rank(weights: Weights, rank: int) -> Weights:
    if len(shape := list(weights.values.shape)) != rank:
        raise ValueError(f"its weights must have rank {rank}, but have shape {shape}")
    return weights


def _phase_filters(build: Builder, plan: Subpixels, weights: Weights) -> Weights:
    meaning, (_, zero_points) = weights.meaning, weights.parameters()
    if meaning and meaning.axis is not None:
        if meaning.axis != 1:
            raise UnsupportedError("a scale for each index of an axis other than the filters'")
        scales, zeros = (plan.by_channel(np.array(it)).tolist() for it in meaning[:2])
        meaning = Meaning(scales, zeros, 0)
    # A phase that lacks a tap gets the zero point there.
    steps = as_array(plan.filters(build, weights.values - zero_points), "weights")
    codes = steps + plan.by_channel(zero_points[0, :, :1, :1]).reshape(-1, 1, 1, 1)
    return Weights(codes.astype(weights.values.dtype), meaning)


def _convolve(
    build: Builder, options: Options, x: Operand, weights: Weights, b: Operand | None
) -> Operand:
    images = as_images(build.tensor(x))
    channels, group_channels = images.shape[3], weights.values.shape[3]
    if not isinstance(channels, int):
        raise UnsupportedError("a symbolic number of channels")
    if channels % group_channels:
        raise ValueError(f"its weights take {group_channels} channels, but got {channels}")

    geometry = _window_geometry(options)
    geometry["dilations"] = [options["DilationHFactor"], options["DilationWFactor"]]
    geometry["groups"] = channels // group_channels
    return layer(build, "conv", images, weights, b, channel_axis=0, **geometry)


def _strides(options: Options) -> list[int]:
    strides = [options["StrideH"], options["StrideW"]]
    if min(strides) < 1:
        raise ValueError(f"its strides must be positive, but are {strides}")
    return strides


def _pool(op: str, build: Builder, options: Options, x: Operand) -> Operand:
    kernel = [options["FilterHeight"], options["FilterWidth"]]
    return build.op(op, as_images(build.floats(x)), kernel=kernel, **_window_geometry(options))


def _window_geometry(options: Options) -> dict[str, Any]:
    geometry = {"layout": "nhwc", "strides": _strides(options)}
    if options["Padding"] == "SAME":
        geometry["auto_pad"] = "same_upper"
    elif options["Padding"] != "VALID":
        raise UnsupportedError(options["Padding"])
    return geometry
