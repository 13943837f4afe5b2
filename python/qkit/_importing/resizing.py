"""Resampling, one axis at a time."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from qkit._importing import sizes
from qkit._importing.builder import Builder
from qkit._importing.extents import Extent, quotient
from qkit._importing.operands import Tensor


class Target(NamedTuple):
    """Of one axis. Either follows from the other if it is missing."""

    size: Extent | None = None
    scale: float | None = None


def resize(build: Builder, x: Tensor, targets: Mapping[int, Target], **sampling: Any) -> Tensor:
    """`sampling` has the other attributes of `qkit.resize`."""

    def order(axis: int) -> tuple[bool, int]:
        # Rows are the cheapest to resample, so they are done where the image is largest.
        (size, scale), length = targets[axis], x.shape[axis]
        if isinstance(size, int) and isinstance(length, int):
            scale = size / length
        grows = scale is None or scale > 1
        return grows, -axis if grows else axis

    for axis in sorted(targets, key=order):
        x = _resize_axis(build, x, axis, targets[axis], sampling)
    return x


def _resize_axis(
    build: Builder, x: Tensor, axis: int, target: Target, sampling: Mapping[str, Any]
) -> Tensor:
    size, scale = target
    size = size and build.batch.size(x, axis, size)
    if size in (None, x.shape[axis]) and scale in (None, 1):
        return x
    if size is None or isinstance(size, int):
        given = {name: value for name, value in target._asdict().items() if value is not None}
        return build.op("resize", x, axis=axis, **given, **sampling)
    if isinstance(multiple := quotient(size, x.shape[axis]), int):
        return build.op("resize", x, axis=axis, scale=float(multiple), **sampling)
    return build.op("resize", x, sizes.count(build, size), axis=axis, **sampling)
