"""Symbolic sizes as data. All of it comes from `qkit.iota` on a tensor that has the size."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit._importing import constants, idioms
from qkit._importing.builder import Builder
from qkit._importing.extents import Extent, Symbol, factors, identity
from qkit._importing.operands import Tensor, UnsupportedError, dtype_of, restated


def note(build: Builder, tensor: Tensor) -> None:
    """Remembers where to find a tensor's symbolic sizes."""
    for axis, extent in enumerate(tensor.shape):
        if isinstance(extent, Symbol):
            build.places.setdefault(identity(extent), (tensor, axis))


def count(build: Builder, extent: Extent) -> Tensor:
    """Returns `[0, 1, ..., extent - 1]`."""
    if isinstance(extent, int):
        constants.check_size([extent])
        return build.constant(np.arange(extent, dtype=np.int64))
    if identity(extent) not in build.places:
        parts = factors(extent)
        if any(isinstance(part, Symbol) and identity(part) not in build.places for part in parts):
            raise UnsupportedError("a size that arithmetic made of symbolic ones")
        grid = expand(build, build.constant(np.array(0, np.int64)), parts)
        build.places[identity(extent)] = build.reshape(grid, [extent]), 0
    tensor, axis = build.places[identity(extent)]
    return build.op("iota", tensor, axis=axis, element="int64")


def as_tensor(build: Builder, array: NDArray[Any]) -> Tensor:
    """Returns the numbers in a symbolic shape."""
    numbers = [_number(build, extent) for extent in array.flat]
    return build.reshape(build.op("concat", *numbers, axis=0), array.shape)


def expand(build: Builder, x: Tensor, shape: Sequence[Extent]) -> Tensor:
    """Broadcasts a tensor and a shape against each other."""
    rank = max(x.ndim, len(shape))
    x = idioms.with_rank(build, x, rank)
    # The fixed sizes come first, while a constant still folds.
    wanted = sorted(enumerate(shape, rank - len(shape)), key=lambda it: isinstance(it[1], Symbol))
    return reduce(lambda tensor, entry: _stretch(build, tensor, *entry), wanted, x)


def _number(build: Builder, extent: Extent) -> Tensor:
    if isinstance(extent, int):
        return build.constant(np.array([extent], np.int64))
    return build.op("reduce", _ones(build, extent), axis=0, combiner="sum")


def _ones(build: Builder, extent: Extent) -> Tensor:
    positions = count(build, extent)
    return build.op("integer", positions, positions, kind="equal")


def _stretch(build: Builder, x: Tensor, axis: int, extent: Extent) -> Tensor:
    size = x.shape[axis]
    if extent in (1, size):
        return x
    if isinstance(extent, int) and (extent < 0 or (isinstance(size, int) and size != 1)):
        raise ValueError(f"cannot broadcast a size of {size} to {extent}")
    if extent == 0:
        raise UnsupportedError("an empty result")

    held = x.value.dtype
    if held not in ("float32", "int32", "int64"):
        if size != 1:
            raise UnsupportedError(f"{held} data whose size may differ from a symbolic one")
        return build.op("resize", x, count(build, extent), axis=axis, filter="floor")
    ones = build.reshape(_ones(build, extent), [extent, *[1] * (x.ndim - 1 - axis)])
    if held != "int64":
        ones = build.op("cast", ones, element=held)
    if held == "float32":
        return restated(build.op("mul", x, ones), dtype_of(x))
    return restated(build.op("integer", x, ones, kind="mul"), dtype_of(x))
