"""The converters that move, pick or resample elements."""

import numpy as np

from qkit._importing import indexing, moves, padding, resizing
from qkit._importing.dims import normalize_axes, normalize_axis
from qkit._importing.images import as_images
from qkit._importing.limits import check_index_count
from qkit._importing.refusals import UnsupportedError
from qkit._importing.tensor import Tensor, concat
from qkit._tflite.graph import Options


def reshape(options: Options, x: Tensor, shape: Tensor | None = None) -> Tensor:
    # Like the runtime, fall back on the option unless the operand is a vector.
    sizes = options["NewShape"] if shape is None or shape.ndim != 1 else shape.integers("sizes")
    if sizes.count(-1) > 1 or any(size < 1 and size != -1 for size in sizes):
        raise ValueError(f"cannot reshape {list(x.shape)} to {sizes}")
    return moves.reshape(x, list(sizes))


def squeeze(options: Options, x: Tensor) -> Tensor:
    return moves.squeeze(x, options["SqueezeDims"])


def transpose(options: Options, x: Tensor, order: Tensor) -> Tensor:
    return x.transpose(normalize_axes(order.integers("axes"), x.ndim))


def concatenation(options: Options, first: Tensor, *rest: Tensor) -> Tensor:
    return concat([x.floats() for x in (first, *rest)], normalize_axis(options["Axis"], first.ndim))


def pad(options: Options, x: Tensor, paddings: Tensor) -> Tensor:
    return padding.pad(x, _pads(x, paddings), "zero")


def mirror_pad(options: Options, x: Tensor, paddings: Tensor) -> Tensor:
    pads = _pads(x, paddings)
    if options["Mode"] == "REFLECT":
        return padding.pad(x, pads, "reflect")
    if options["Mode"] != "SYMMETRIC":
        raise UnsupportedError(options["Mode"])
    for axis, (ends, size) in enumerate(zip(pads, x.shape, strict=True)):
        if isinstance(size, int) and max(ends) > size:
            raise ValueError(f"it cannot mirror {max(ends)} of {size} indices")
        if isinstance(size, int) and any(ends):
            x = indexing.gather(x, axis, np.pad(np.arange(size), ends, "symmetric"))
        elif any(ends):
            raise UnsupportedError("SYMMETRIC and a symbolic size")
    return x


def slice_by_sizes(options: Options, x: Tensor, begin: Tensor, sizes: Tensor) -> Tensor:
    starts, lengths = begin.integers("starts"), sizes.integers("sizes")
    if not len(starts) == len(lengths) == x.ndim:
        raise ValueError(f"it needs a start and a size for each of {x.ndim} axes")
    for axis, (start, length, size) in enumerate(zip(starts, lengths, x.shape, strict=True)):
        if start < 0 or length < -1 or (isinstance(size, int) and start + length > size):
            raise ValueError(f"it cannot take {lengths} from {starts} of {list(x.shape)}")
        end = indexing.END if length == -1 else start + length
        x = indexing.slice_axis(x, axis, start, end)
    return x


def strided_slice(
    options: Options, x: Tensor, begin: Tensor, end: Tensor, strides: Tensor
) -> Tensor:
    for option in ("EllipsisMask", "NewAxisMask", "Offset"):
        if options[option]:
            raise UnsupportedError(f"the option {option}")
    starts, stops, steps = (it.integers("bounds") for it in (begin, end, strides))
    if not len(starts) == len(stops) == len(steps) <= x.ndim:
        raise ValueError(f"its starts, ends and strides do not suit {list(x.shape)}")
    for axis in reversed(range(len(starts))):
        start, stop, step = starts[axis], stops[axis], steps[axis]
        first, last = (0, indexing.END) if step > 0 else (-1, -indexing.END)
        start = first if options["BeginMask"] >> axis & 1 else start
        if options["ShrinkAxisMask"] >> axis & 1:
            x = indexing.gather(x, axis, np.array(start))
        else:
            stop = last if options["EndMask"] >> axis & 1 else stop
            x = indexing.slice_axis(x, axis, start, stop, step)
    return x


def split(options: Options, axis: Tensor, x: Tensor) -> list[Tensor]:
    along, size = _split_axis(x, axis)
    if (count := options["NumSplits"]) < 1 or size % count:
        raise ValueError(f"cannot split a size of {size} into {count}")
    return indexing.split(x, along, [size // count] * count)


def split_by_sizes(options: Options, x: Tensor, sizes: Tensor, axis: Tensor) -> list[Tensor]:
    (along, size), lengths = _split_axis(x, axis), sizes.integers("sizes")
    if -1 in lengths:
        lengths[lengths.index(-1)] = size - sum(lengths) - 1
    return indexing.split(x, along, lengths)


def resize_bilinear(options: Options, x: Tensor, size: Tensor) -> Tensor:
    return _resize(options, x, size, "linear", "half_pixel")


def resize_nearest(options: Options, x: Tensor, size: Tensor) -> Tensor:
    rounding = "round_prefer_ceil" if options["AlignCorners"] else "floor"
    return _resize(options, x, size, rounding, "tf_half_pixel_for_nn")


def _pads(x: Tensor, paddings: Tensor) -> list[tuple[int, int]]:
    sizes = paddings.integers("paddings")
    if paddings.shape != (x.ndim, 2) or min(sizes, default=0) < 0:
        raise ValueError(f"it needs two sizes of 0 or more for each axis, but got {sizes}")
    return list(zip(sizes[::2], sizes[1::2], strict=True))


def _split_axis(x: Tensor, axis: Tensor) -> tuple[int, int]:
    """Returns it and its size."""
    if len(listed := axis.integers("axes")) != 1:
        raise ValueError(f"it needs one axis, but got {listed}")
    along = normalize_axis(listed[0], x.ndim)
    if not isinstance(size := x.shape[along], int):
        raise UnsupportedError("an axis of a symbolic size")
    return along, size


def _resize(options: Options, x: Tensor, size: Tensor, kind: str, centred: str) -> Tensor:
    if len(sizes := size.integers("sizes")) != 2 or min(sizes) < 1:
        raise ValueError(f"it needs a positive height and width, but got {sizes}")
    if options["AlignCorners"] and options["HalfPixelCenters"]:
        raise UnsupportedError("both aligned corners and half-pixel centres")
    coordinates = centred if options["HalfPixelCenters"] else "asymmetric"
    images = as_images(x)
    targets = {axis: resizing.Target(length) for axis, length in enumerate(sizes, 1)}
    for axis, wanted in reversed(list(enumerate(sizes, 1))):
        if kind != "linear" and isinstance(length := images.shape[axis], int) and length != wanted:
            pixels = _nearest_pixels(options, length, wanted)
            images = images.op("take", axis=axis, indices=pixels)
    coordinates = "align_corners" if options["AlignCorners"] else coordinates
    return resizing.resize(images, targets, filter=kind, coordinates=coordinates)


def _nearest_pixels(options: Options, length: int, wanted: int) -> list[int]:
    """Unlike ONNX, the runtime multiplies by a scale in float32, which may just miss a pixel."""
    check_index_count(wanted)
    corner = int(options["AlignCorners"] and wanted > 1)
    scale = np.float32(length - corner) / np.float32(wanted - corner)
    steps = np.arange(wanted, dtype=np.float32) + np.float32(options["HalfPixelCenters"] / 2)
    places = (steps * scale).astype(np.float64) + options["AlignCorners"] / 2
    return [min(int(place), length - 1) for place in places]
