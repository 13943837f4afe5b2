"""Convolution, pooling, and the padding that becomes part of a convolution."""

from dataclasses import dataclass
from typing import Any

from qkit._importing.builder import Builder
from qkit._importing.idioms import as_images
from qkit._importing.operands import Operand, Tensor, UnsupportedError, as_integers
from qkit._tflite.codes import Weights, layer
from qkit._tflite.graph import Options


@dataclass(frozen=True)
class Padded:
    """Images with zeros, or zero points, around them, which only a convolution can read."""

    images: Tensor
    pads: list[int]  # Top, left, bottom, right.


def pad(build: Builder, options: Options, x: Operand, paddings: Operand) -> Padded:
    images, sizes = as_images(build.tensor(x)), as_integers(paddings, "paddings")
    if paddings.shape != (4, 2) or min(sizes) < 0:
        raise ValueError(f"it needs two sizes of 0 or more for each axis, but got {sizes}")
    if any(sizes[:2] + sizes[6:]):
        raise UnsupportedError("padding of the batch or the channels")
    top, bottom, left, right = sizes[2:6]
    return Padded(images, [top, left, bottom, right])


def conv(
    build: Builder, options: Options, x: Operand | Padded, w: Weights, b: Operand | None = None
) -> Operand:
    return _convolve(build, options, x, of_rank(w, 4), b)


def depthwise_conv(
    build: Builder, options: Options, x: Operand | Padded, w: Weights, b: Operand | None = None
) -> Operand:
    """The shapes give the depth multiplier. The runtime, too, ignores the option of that name."""
    if len(of_rank(w, 4).values) != 1:
        raise ValueError(f"its weights must be [1, H, W, C], but are {list(w.values.shape)}")
    return _convolve(build, options, x, w.transpose(3, 1, 2, 0), b)


def max_pool(build: Builder, options: Options, x: Operand) -> Operand:
    return _pool("max_pool", build, options, x)


def average_pool(build: Builder, options: Options, x: Operand) -> Operand:
    return _pool("avg_pool", build, options, x)


def of_rank(weights: Weights, rank: int) -> Weights:
    if len(shape := list(weights.values.shape)) != rank:
        raise ValueError(f"its weights must have rank {rank}, but have shape {shape}")
    return weights


def _convolve(
    build: Builder, options: Options, x: Operand | Padded, weights: Weights, b: Operand | None
) -> Operand:
    images = x.images if isinstance(x, Padded) else as_images(build.tensor(x))
    channels, group_channels = images.shape[3], weights.values.shape[3]
    if not isinstance(channels, int):
        raise UnsupportedError("a symbolic number of channels")
    if channels % group_channels:
        raise ValueError(f"its weights take {group_channels} channels, but got {channels}")

    geometry = _window_geometry(options)
    geometry["dilations"] = [options["DilationHFactor"], options["DilationWFactor"]]
    geometry["groups"] = channels // group_channels
    if isinstance(x, Padded):
        is_same = geometry.pop("auto_pad", None) is not None
        geometry["pads"] = _with_same_padding(x, weights, geometry) if is_same else x.pads
    return layer(build, "conv", images, weights, b, channel_axis=0, **geometry)


def _with_same_padding(x: Padded, weights: Weights, geometry: dict[str, Any]) -> list[int]:
    """`qkit.conv` takes `pads` or `auto_pad`, not both, so this works out their sum."""
    pads = list(x.pads)
    for axis, size in enumerate(x.images.shape[1:3]):
        if not isinstance(size, int):
            raise UnsupportedError("SAME padding after a PAD, on images of a symbolic size")
        stride = geometry["strides"][axis]
        if stride < 1:
            raise ValueError(f"its strides must be positive, but are {geometry['strides']}")
        span = (weights.values.shape[1 + axis] - 1) * geometry["dilations"][axis] + 1
        room_for_last_window = (size + sum(x.pads[axis::2]) - 1) % stride + 1
        missing = max(0, span - room_for_last_window)
        pads[axis] += missing // 2
        pads[axis + 2] += missing - missing // 2
    return pads


def _pool(op: str, build: Builder, options: Options, x: Operand) -> Operand:
    kernel = [options["FilterHeight"], options["FilterWidth"]]
    return build.op(op, as_images(build.floats(x)), kernel=kernel, **_window_geometry(options))


def _window_geometry(options: Options) -> dict[str, Any]:
    geometry = {"layout": "nhwc", "strides": [options["StrideH"], options["StrideW"]]}
    if options["Padding"] == "SAME":
        geometry["auto_pad"] = "same_upper"
    elif options["Padding"] != "VALID":
        raise UnsupportedError(options["Padding"])
    return geometry
