"""Dimensions: an integer, or a native Size if it is known only at run time."""

import math
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from qkit._native import Size

Dim: TypeAlias = int | Size


def product(dims: Iterable[Dim]) -> Dim:
    return math.prod(dims)


def quotient(dividend: Dim, divisor: Dim) -> Dim | None:
    """Returns None unless the division is sure to be exact."""
    if isinstance(dividend, Size) or isinstance(divisor, Size):
        return Size.divide_exactly(dividend, divisor)
    return dividend // divisor if divisor and dividend % divisor == 0 else None


def at_least_zero(dim: Dim) -> Dim:
    return dim.max(0) if isinstance(dim, Size) else max(dim, 0)


def may_be_equal(first: Sequence[Dim], second: Sequence[Dim]) -> bool:
    """Leaves it to the run to check that two symbolic sizes agree."""
    return len(first) == len(second) and all(
        (isinstance(a, Size) and isinstance(b, Size)) or a == b
        for a, b in zip(first, second, strict=True)
    )


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def normalize_axes(axes: Sequence[int], rank: int) -> list[int]:
    normalized = [normalize_axis(axis, rank) for axis in axes]
    if len(set(normalized)) != len(axes):
        raise ValueError(f"{axes} names an axis twice")
    return normalized
