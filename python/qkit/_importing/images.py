"""Images, and signals as images of one row."""

from qkit._importing.dims import normalize_axes
from qkit._importing.refusals import UnsupportedError
from qkit._importing.tensor import Tensor

# By the rank, and the axes that a pool spans.
_POOL_LAYOUTS = {
    **dict.fromkeys([(4, (2, 3)), (4, (2,)), (4, (3,)), (3, (2,))], "nchw"),
    **dict.fromkeys([(4, (1, 2)), (3, (1,))], "nhwc"),
}


def one_row(x: Tensor) -> Tensor:
    """Takes `[N, C, L]` to `[N, C, 1, L]`, since a 1-D layer is a 2-D one on such images."""
    return x.reshape([*x.shape[:2], 1, x.shape[2]])


def without_row(images: Tensor) -> Tensor:
    return images.reshape([*images.shape[:2], images.shape[3]])


def reduce_by_pool(op: str, x: Tensor, axes: list[int], keeps_axes: bool) -> Tensor:
    """Reduces the rows or columns of images, or the length of signals, in either layout."""
    reduced = tuple(sorted(normalize_axes(axes, x.ndim)))
    layout = _POOL_LAYOUTS.get((x.ndim, reduced))
    if layout is None:
        raise UnsupportedError(f"axes = {axes}" if axes else "all axes")
    if x.ndim == 3:
        result = one_row(x).op(op, layout=layout)
    elif len(reduced) == 2:
        result = x.op(op, layout=layout)
    elif not isinstance(x.shape[reduced[0]], int):
        raise UnsupportedError("only one axis of an image, and that of a symbolic size")
    else:
        kernel = [x.shape[axis] if axis in reduced else 1 for axis in (2, 3)]
        result = x.op(op, layout=layout, kernel=kernel)
    if keeps_axes:
        return without_row(result) if x.ndim == 3 else result
    kept = [axis for axis in range(x.ndim) if axis not in reduced]
    return result.reshape([result.shape[axis if axis < x.ndim - 1 else 3] for axis in kept])


def as_images(tensor: Tensor) -> Tensor:
    if tensor.ndim != 4:
        raise UnsupportedError(f"an input of rank {tensor.ndim}")
    return tensor
