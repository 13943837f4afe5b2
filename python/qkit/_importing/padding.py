"""Padding."""

from collections.abc import Sequence
from typing import TypeAlias

from qkit._importing import indexing
from qkit._importing.dims import Dim, at_least_zero
from qkit._importing.dtypes import NARROW_CODE_TYPES
from qkit._importing.refusals import UnsupportedError
from qkit._importing.tensor import Tensor, concat
from qkit._native import Quantization

Pads: TypeAlias = Sequence[tuple[Dim, Dim]]  # Before and after each axis. A negative one crops.


def pad(x: Tensor, pads: Pads, border: str, value: Tensor | None = None) -> Tensor:
    """A border of zeros gives codes their zero point. A `value` takes the place of those."""
    for axis, ends in enumerate(pads):
        cut, added = [at_least_zero(-size) for size in ends], [*map(at_least_zero, ends)]
        if border != "zero":  # Any other border copies what is left of the input.
            x, cut = _crop(x, axis, *cut), [0, 0]
        if value is None and added != [0, 0]:
            x = x.op("pad", sizes=added, axis=axis, border=border)
        elif value is not None and added != [0, 0]:
            shapes = ([*x.shape[:axis], size, *x.shape[axis + 1 :]] for size in added)
            before, after = ([value.broadcast(it)] if it[axis] else [] for it in shapes)
            x = concat([*before, x, *after], axis)
        x = _crop(x, axis, *cut)
    return x


def pad_with(x: Tensor, pads: Pads, value: Tensor) -> Tensor:
    """`value` is one element, which may be computed."""
    number = value.array("values") if value.is_constant else None
    if number is not None and x.dtype in NARROW_CODE_TYPES:
        x = x.codes(Quantization(x.dtype, [1.0], [number.item()], None))
    elif number is None or any(number.tobytes()):
        return pad(x.unscaled(), pads, "zero", value.unscaled().reshape([]))
    return pad(x, pads, "zero")


def same_pads(size: Dim, span: int, stride: int) -> tuple[int, int]:
    """Returns what gives `ceil(size / stride)` windows. An odd unit goes at the end."""
    if stride > 1 and not isinstance(size, int):
        raise UnsupportedError("strided SAME padding of a symbolic size")
    room_for_last_window = (size - 1) % stride + 1 if isinstance(size, int) else 1
    missing = max(0, span - room_for_last_window)
    return missing // 2, missing - missing // 2


def _crop(x: Tensor, axis: int, head: Dim, tail: Dim) -> Tensor:
    end = -tail if isinstance(tail, int) and tail else x.shape[axis] - tail
    return indexing.slice_axis(x, axis, head, end)
