"""Orders of axes. Axis `i` of an ONNX tensor holds axis `order[i]` of qkit's."""

from collections.abc import Sequence
from typing import TypeAlias

Order: TypeAlias = tuple[int, ...]
Shape: TypeAlias = Sequence[int | None]


def plain(rank: int) -> Order:
    return tuple(range(rank))


def channels_first(layout: str) -> Order:
    """Returns the order of ONNX's images and filters."""
    return (0, 3, 1, 2) if layout == "nhwc" else plain(4)


def agree(shape: Shape, first: Order, second: Order) -> bool:
    """Returns whether both orders put each element at the same row-major position."""
    return [a for a in first if shape[a] != 1] == [a for a in second if shape[a] != 1]


def as_permutation(before: Shape, after: Shape) -> Order | None:
    """Returns the transpose that equals a reshape, if that only moves axes of size 1."""
    sources, targets = (
        sorted(range(len(shape)), key=[size == 1 for size in shape].__getitem__)
        for shape in (before, after)
    )
    if [before[axis] for axis in sources] != [after[axis] for axis in targets]:
        return None
    permutation = tuple(source for _, source in sorted(zip(targets, sources, strict=True)))
    moves_symbol = any(before[axis] is None and axis != i for i, axis in enumerate(permutation))
    return None if moves_symbol and before.count(None) > 1 else permutation
