"""Conversions that are the same in every format."""

from collections.abc import Sequence

import numpy as np

from qkit._importing.builder import Builder
from qkit._importing.extents import Extent, Symbol, product, quotient
from qkit._importing.operands import Operand, Tensor, UnsupportedError, normalize_axes

# By the rank, and the axes that a pool spans.
_POOL_LAYOUTS = {
    (4, (2, 3)): "nchw",
    (4, (2,)): "nchw",
    (4, (3,)): "nchw",
    (4, (1, 2)): "nhwc",
    (3, (2,)): "nchw",
    (3, (1,)): "nhwc",
}


def reshape(build: Builder, x: Operand, shape: Sequence[Extent]) -> Operand:
    if isinstance(x, Tensor):
        return build.reshape(x, shape)
    sizes = [-1 if isinstance(extent, Symbol) else extent for extent in shape]
    if sizes.count(-1) > 1:
        raise UnsupportedError("a constant and symbolic sizes")
    return x.reshape(sizes)


def reshape_target(build: Builder, x: Operand, sizes: Sequence[Extent]) -> list[Extent]:
    """Resolves a file's sizes, in which 0 copies a dimension and -1 takes what is left."""
    target = build.batch.reshape_sizes(x, sizes)
    if -1 in target:
        left = quotient(product(x.shape), product([size for size in target if size != -1]))
        target[target.index(-1)] = Symbol() if left is None else left
    return target


def with_rank(build: Builder, x: Tensor, rank: int) -> Tensor:
    """Adds leading axes, as broadcasting would."""
    return build.reshape(x, [*[1] * (rank - x.ndim), *x.shape])


def one_row(build: Builder, x: Operand) -> Operand:
    """Takes `[N, C, L]` to `[N, C, 1, L]`, since a 1-D layer is a 2-D one on such images."""
    return reshape(build, x, [*x.shape[:2], 1, x.shape[2]])


def without_row(build: Builder, images: Tensor) -> Tensor:
    return build.reshape(images, [*images.shape[:2], images.shape[3]])


def transpose(build: Builder, x: Operand, permutation: list[int]) -> Operand:
    if isinstance(x, Tensor):
        return build.op("transpose", x, permutation=permutation)
    return x.transpose(permutation)


def squeeze(build: Builder, x: Operand, axes: list[int]) -> Operand:
    """No axes means all those of size 1."""
    dropped = normalize_axes(axes, x.ndim)
    if not dropped:
        if any(isinstance(extent, Symbol) for extent in x.shape):
            raise UnsupportedError("no axes and a symbolic dimension")
        dropped = [axis for axis, size in enumerate(x.shape) if size == 1]
    for axis in dropped:
        build.batch.check_unused(x, axis)
        if isinstance(x.shape[axis], int) and x.shape[axis] != 1:
            raise ValueError(f"cannot squeeze axis {axis} of {list(x.shape)}")
    return reshape(build, x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


def mean(build: Builder, x: Operand, axes: list[int], keeps_axes: bool) -> Tensor:
    return reduce_by_pool(build, "avg_pool", build.floats(x), axes, keeps_axes)


def reduce_by_pool(build: Builder, op: str, x: Tensor, axes: list[int], keeps_axes: bool) -> Tensor:
    """Reduces the rows or columns of images, or the length of signals, in either layout."""
    reduced = tuple(sorted(normalize_axes(axes, x.ndim)))
    layout = _POOL_LAYOUTS.get((x.ndim, reduced))
    if layout is None:
        raise UnsupportedError(f"axes = {axes}" if axes else "all axes")
    if x.ndim == 3:
        result = build.op(op, build.tensor(one_row(build, x)), layout=layout)
    elif len(reduced) == 2:
        result = build.op(op, x, layout=layout)
    elif isinstance(x.shape[reduced[0]], Symbol):
        raise UnsupportedError("only one axis of an image, and that of a symbolic size")
    else:
        kernel = [x.shape[axis] if axis in reduced else 1 for axis in (2, 3)]
        result = build.op(op, x, layout=layout, kernel=kernel)
    if keeps_axes:
        return without_row(build, result) if x.ndim == 3 else result
    kept = [axis for axis in range(x.ndim) if axis not in reduced]
    return build.reshape(result, [result.shape[axis if axis < x.ndim - 1 else 3] for axis in kept])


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
