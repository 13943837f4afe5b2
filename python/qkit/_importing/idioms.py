"""Conversions that are the same in every format."""

from collections.abc import Sequence

import numpy as np

from qkit._importing.builder import Builder
from qkit._importing.extents import Extent, Symbol
from qkit._importing.operands import Operand, Tensor, UnsupportedError, normalize_axes

_LAYOUT_BY_IMAGE_AXES = {(2, 3): "nchw", (1, 2): "nhwc"}


def reshape(build: Builder, x: Operand, shape: Sequence[Extent]) -> Operand:
    if isinstance(x, Tensor):
        return build.reshape(x, shape)
    sizes = [-1 if isinstance(extent, Symbol) else extent for extent in shape]
    if sizes.count(-1) > 1:
        raise UnsupportedError("a constant and symbolic sizes")
    return x.reshape(sizes)


def squeeze(build: Builder, x: Operand, axes: list[int]) -> Operand:
    """No axes means all those of size 1."""
    dropped = normalize_axes(axes, x.ndim)
    if not dropped:
        if any(isinstance(extent, Symbol) for extent in x.shape):
            raise UnsupportedError("no axes and a symbolic dimension")
        dropped = [axis for axis, size in enumerate(x.shape) if size == 1]
    for axis in dropped:
        if isinstance(x.shape[axis], int) and x.shape[axis] != 1:
            raise ValueError(f"cannot squeeze axis {axis} of {list(x.shape)}")
    return reshape(build, x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


def mean(build: Builder, x: Operand, axes: list[int], keeps_axes: bool) -> Tensor:
    """Only a mean over the rows and columns of images, in either layout, is supported."""
    images = as_images(build.floats(x))
    reduced = tuple(sorted(normalize_axes(axes, images.ndim)))
    if reduced not in _LAYOUT_BY_IMAGE_AXES:
        raise UnsupportedError(f"axes = {axes}")
    means = build.op("avg_pool", images, layout=_LAYOUT_BY_IMAGE_AXES[reduced])
    if keeps_axes:
        return means
    kept = [extent for axis, extent in enumerate(means.shape) if axis not in reduced]
    return build.reshape(means, kept)


def scale(build: Builder, tensor: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return tensor
    return build.op("mul", tensor, build.constant(np.array(factor, np.float32)))


def negate(build: Builder, x: Operand) -> Operand:
    if isinstance(x, Tensor) or x.dtype != np.float32:
        return scale(build, build.floats(x), -1)
    return np.asarray(-x)


def as_images(tensor: Tensor) -> Tensor:
    if tensor.ndim != 4:
        raise UnsupportedError(f"an input of rank {tensor.ndim}")
    return tensor
