"""One value in a symbolic shape, which is what `torch.ones_like(x)` exports.

An op that broadcasts needs no such tensor if another operand has the shape, so it is built late.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit._importing import sizes
from qkit._importing.builder import Builder
from qkit._importing.constants import check_size
from qkit._importing.extents import Extent, covers
from qkit._importing.operands import Operand, Tensor


@dataclass(frozen=True)
class Fill:
    scalar: NDArray[Any]
    shape: tuple[Extent, ...]


def fill(build: Builder, x: Operand, shape: Sequence[Extent]) -> Operand | Fill:
    """Broadcasts an operand and a shape against each other."""
    if not isinstance(x, Tensor):
        fixed = [extent for extent in shape if isinstance(extent, int)]
        if len(fixed) == len(shape):
            full = np.broadcast_shapes(x.shape, fixed)
            check_size(full)
            return np.broadcast_to(x, full)
        if x.size == 1 and x.ndim <= len(shape):
            return Fill(x.reshape(()), tuple(shape))
    return sizes.expand(build, build.tensor(x), shape)


def without_fill(build: Builder, operand: Operand | Fill) -> Operand:
    if isinstance(operand, Fill):
        return sizes.expand(build, build.tensor(operand.scalar), operand.shape)
    return operand


def broadcast(
    build: Builder, convert: Callable[..., Operand], *operands: Operand | Fill
) -> Operand | Fill:
    """Converts an op that broadcasts all its operands, with a scalar in the place of each fill."""
    result: Operand | Fill = convert(*(x.scalar if isinstance(x, Fill) else x for x in operands))
    for operand in operands:
        if isinstance(operand, Fill) and not covers(result.shape, operand.shape):
            result = fill(build, without_fill(build, result), operand.shape)
    return result
