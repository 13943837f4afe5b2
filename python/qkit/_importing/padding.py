"""Padding."""

from collections.abc import Sequence
from typing import TypeAlias

from qkit._importing import selections, sizes
from qkit._importing.builder import Builder
from qkit._importing.extents import Extent
from qkit._importing.operands import NARROW_CODE_TYPES, Operand, Tensor, UnsupportedError, dtype_of
from qkit._native import Quantization

Pads: TypeAlias = Sequence[tuple[int, int]]  # Before and after, for each axis.


def pad(build: Builder, x: Operand, pads: Pads, border: str) -> Tensor:
    """A border of zeros gives codes their zero point."""
    result = _cropped(build, x, pads)
    for axis, ends in enumerate(pads):
        if max(ends) > 0:
            added = [max(size, 0) for size in ends]
            result = build.op("pad", result, axis=axis, pads=added, border=border)
    return result


def pad_with(build: Builder, x: Operand, pads: Pads, value: Operand) -> Tensor:
    """`value` is one element, which may be computed."""
    source, dtype = _cropped(build, x, pads), dtype_of(x)
    pads = [(max(before, 0), max(after, 0)) for before, after in pads]
    if not any(map(any, pads)):
        return source
    if isinstance(value, Tensor) or (dtype not in NARROW_CODE_TYPES and any(value.tobytes())):
        return _framed(build, build.numbers(source), pads, build.numbers(value))
    if dtype in NARROW_CODE_TYPES:
        source = build.codes(source, Quantization(dtype, [1.0], [value.item()], None))
    return pad(build, source, pads, "zero")


def same_pads(size: Extent, span: int, stride: int) -> tuple[int, int]:
    """Returns what gives `ceil(size / stride)` windows. An odd unit goes at the end."""
    if stride > 1 and not isinstance(size, int):
        raise UnsupportedError("strided SAME padding of a symbolic size")
    room_for_last_window = (size - 1) % stride + 1 if isinstance(size, int) else 1
    missing = max(0, span - room_for_last_window)
    return missing // 2, missing - missing // 2


def _cropped(build: Builder, x: Operand, pads: Pads) -> Tensor:
    for axis, (before, after) in enumerate(pads):
        end = after if after < 0 else selections.END
        x = selections.slice_axis(build, x, axis, max(-before, 0), end)
    return build.tensor(x)


def _framed(build: Builder, x: Tensor, pads: Pads, value: Tensor) -> Tensor:
    value = build.reshape(value, [1] * x.ndim)
    for axis, ends in enumerate(pads):
        sizes.note(build, x)
        before, after = (
            [sizes.expand(build, value, [*x.shape[:axis], size, *x.shape[axis + 1 :]])]
            if size
            else []
            for size in ends
        )
        if before or after:
            x = build.op("concat", *before, x, *after, axis=axis)
    return x
