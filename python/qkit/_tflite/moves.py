"""The converters that move, pick or resample elements."""

import numpy as np

from qkit._importing import constants, idioms, padding, resizing, selections, trails
from qkit._importing.builder import Builder
from qkit._importing.operands import (
    Operand,
    Tensor,
    UnsupportedError,
    as_integers,
    normalize_axes,
    normalize_axis,
)
from qkit._tflite.graph import Options


def reshape(build: Builder, options: Options, x: Operand, shape: Operand | None = None) -> Operand:
    # Like the runtime, fall back on the option unless the operand is a vector.
    sizes = options["NewShape"] if shape is None or shape.ndim != 1 else as_integers(shape, "sizes")
    if sizes.count(-1) > 1 or any(size < 1 and size != -1 for size in sizes):
        raise ValueError(f"cannot reshape {list(x.shape)} to {sizes}")
    target = idioms.reshape_target(build, x, sizes)
    return trails.reshaped(build, x, idioms.reshape(build, x, target))


def squeeze(build: Builder, options: Options, x: Operand) -> Operand:
    return idioms.squeeze(build, x, options["SqueezeDims"])


def transpose(build: Builder, options: Options, x: Operand, order: Operand) -> Operand:
    permutation = normalize_axes(as_integers(order, "axes"), x.ndim)
    return trails.transposed(build, x, idioms.transpose(build, x, permutation), permutation)


def concatenation(build: Builder, options: Options, first: Operand, *rest: Operand) -> Operand:
    axis = normalize_axis(options["Axis"], first.ndim)
    return build.op("concat", *map(build.floats, (first, *rest)), axis=axis)


def pad(build: Builder, options: Options, x: Operand, paddings: Operand) -> Operand:
    return padding.pad(build, x, _pads(x, paddings), "zero")


def mirror_pad(build: Builder, options: Options, x: Operand, paddings: Operand) -> Operand:
    pads = _pads(x, paddings)
    if options["Mode"] == "REFLECT":
        return padding.pad(build, x, pads, "reflect")
    if options["Mode"] != "SYMMETRIC":
        raise UnsupportedError(options["Mode"])
    for axis, (ends, size) in enumerate(zip(pads, x.shape, strict=True)):
        if isinstance(size, int) and max(ends) > size:
            raise ValueError(f"it cannot mirror {max(ends)} of {size} indices")
        if isinstance(size, int) and any(ends):
            x = selections.gather(build, x, axis, np.pad(np.arange(size), ends, "symmetric"))
        elif any(ends):
            raise UnsupportedError("SYMMETRIC and a symbolic size")
    return x


def slice_by_sizes(
    build: Builder, options: Options, x: Operand, begin: Operand, sizes: Operand
) -> Operand:
    starts, lengths = as_integers(begin, "starts"), as_integers(sizes, "sizes")
    if not len(starts) == len(lengths) == x.ndim:
        raise ValueError(f"it needs a start and a size for each of {x.ndim} axes")
    for axis, (start, length, size) in enumerate(zip(starts, lengths, x.shape, strict=True)):
        if start < 0 or length < -1 or (isinstance(size, int) and start + length > size):
            raise ValueError(f"it cannot take {lengths} from {starts} of {list(x.shape)}")
        end = selections.END if length == -1 else start + length
        x = selections.slice_axis(build, x, axis, start, end)
    return x


def strided_slice(
    build: Builder, options: Options, x: Operand, begin: Operand, end: Operand, strides: Operand
) -> Operand:
    for option in ("EllipsisMask", "NewAxisMask", "Offset"):
        if options[option]:
            raise UnsupportedError(f"the option {option}")
    starts, stops, steps = (as_integers(it, "bounds") for it in (begin, end, strides))
    if not len(starts) == len(stops) == len(steps) <= x.ndim:
        raise ValueError(f"its starts, ends and strides do not suit {list(x.shape)}")
    for axis in reversed(range(len(starts))):
        start, stop, step = starts[axis], stops[axis], steps[axis]
        first, last = (0, selections.END) if step > 0 else (-1, -selections.END)
        start = first if options["BeginMask"] >> axis & 1 else start
        if options["ShrinkAxisMask"] >> axis & 1:
            x = selections.gather(build, x, axis, np.array(start))
        else:
            stop = last if options["EndMask"] >> axis & 1 else stop
            x = selections.slice_axis(build, x, axis, start, stop, step)
    return x


def split(build: Builder, options: Options, axis: Operand, x: Operand) -> list[Operand]:
    along, size = _split_axis(x, axis)
    if (count := options["NumSplits"]) < 1 or size % count:
        raise ValueError(f"cannot split a size of {size} into {count}")
    return selections.split(build, x, along, [size // count] * count)


def split_by_sizes(
    build: Builder, options: Options, x: Operand, sizes: Operand, axis: Operand
) -> list[Operand]:
    (along, size), lengths = _split_axis(x, axis), as_integers(sizes, "sizes")
    if -1 in lengths:
        lengths[lengths.index(-1)] = size - sum(lengths) - 1
    return selections.split(build, x, along, lengths)


def resize_bilinear(build: Builder, options: Options, x: Operand, size: Operand) -> Operand:
    return _resize(build, options, x, size, "linear", "half_pixel")


def resize_nearest(build: Builder, options: Options, x: Operand, size: Operand) -> Operand:
    rounding = "round_prefer_ceil" if options["AlignCorners"] else "floor"
    return _resize(build, options, x, size, rounding, "tf_half_pixel_for_nn")


def _pads(x: Operand, paddings: Operand) -> padding.Pads:
    sizes = as_integers(paddings, "paddings")
    if paddings.shape != (x.ndim, 2) or min(sizes, default=0) < 0:
        raise ValueError(f"it needs two sizes of 0 or more for each axis, but got {sizes}")
    return list(zip(sizes[::2], sizes[1::2], strict=True))


def _split_axis(x: Operand, axis: Operand) -> tuple[int, int]:
    """Returns it and its size."""
    if len(listed := as_integers(axis, "axes")) != 1:
        raise ValueError(f"it needs one axis, but got {listed}")
    along = normalize_axis(listed[0], x.ndim)
    if not isinstance(size := x.shape[along], int):
        raise UnsupportedError("an axis of a symbolic size")
    return along, size


def _resize(
    build: Builder, options: Options, x: Operand, size: Operand, kind: str, centred: str
) -> Tensor:
    if len(sizes := as_integers(size, "sizes")) != 2 or min(sizes) < 1:
        raise ValueError(f"it needs a positive height and width, but got {sizes}")
    if options["AlignCorners"] and options["HalfPixelCenters"]:
        raise UnsupportedError("both aligned corners and half-pixel centres")
    coordinates = centred if options["HalfPixelCenters"] else "asymmetric"
    images = idioms.as_images(build.tensor(x))
    targets = {axis: resizing.Target(length) for axis, length in enumerate(sizes, 1)}
    for axis, wanted in reversed(list(enumerate(sizes, 1))):
        if kind != "linear" and isinstance(length := images.shape[axis], int) and length != wanted:
            pixels = _nearest_pixels(options, length, wanted)
            images = build.op("take", images, axis=axis, indices=pixels)
    coordinates = "align_corners" if options["AlignCorners"] else coordinates
    return resizing.resize(build, images, targets, filter=kind, coordinates=coordinates)


def _nearest_pixels(options: Options, length: int, wanted: int) -> list[int]:
    """Unlike ONNX, the runtime multiplies by a scale in float32, which may just miss a pixel."""
    constants.check_size([wanted, 16])  # A list of Python's integers is that heavy.
    corner = int(options["AlignCorners"] and wanted > 1)
    scale = np.float32(length - corner) / np.float32(wanted - corner)
    steps = np.arange(wanted, dtype=np.float32) + np.float32(options["HalfPixelCenters"] / 2)
    places = (steps * scale).astype(np.float64) + options["AlignCorners"] / 2
    return [min(int(place), length - 1) for place in places]
