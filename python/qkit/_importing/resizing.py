"""Resampling, one axis at a time."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from qkit._importing.dims import Dim, quotient
from qkit._importing.tensor import Tensor
from qkit._native import Size


class Target(NamedTuple):
    """Of one axis. Either follows from the other if it is missing."""

    size: Dim | None = None
    scale: float | None = None


def resize(x: Tensor, targets: Mapping[int, Target], **sampling: Any) -> Tensor:
    """`sampling` has the other attributes of `qkit.resize`."""

    def order(axis: int) -> tuple[bool, int]:
        # Rows are the cheapest to resample, so they are done where the image is largest.
        (size, scale), length = targets[axis], x.shape[axis]
        grows = scale is None or scale > 1
        if isinstance(size, int) and isinstance(length, int):
            grows = size > length
        return grows, -axis if grows else axis

    for axis in sorted(targets, key=order):
        size, scale = targets[axis]
        size = size and x.build.batch.size(x.shape, axis, size)
        if size in (None, x.shape[axis]) and scale in (None, 1):
            continue
        if isinstance(size, Size) and isinstance(multiple := quotient(size, x.shape[axis]), int):
            size, scale = None, float(multiple)
        given = sampling if scale is None else sampling | {"scale": scale}
        x = x.op("resize", sizes=None if size is None else [size], axis=axis, **given)
    return x
