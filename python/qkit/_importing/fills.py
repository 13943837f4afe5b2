"""One value in a symbolic shape, which is what `torch.ones_like(x)` exports.

The dialect has no such tensor. An op that broadcasts needs none if another operand has the shape.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit._importing.constants import check_size
from qkit._importing.extents import Extent, covers
from qkit._importing.operands import Operand, Tensor, UnsupportedError

_REFUSAL = "a constant of a symbolic shape"


@dataclass(frozen=True)
class Fill:
    scalar: NDArray[Any]
    shape: tuple[Extent, ...]


def fill(array: NDArray[Any], shape: Sequence[Extent]) -> NDArray[Any] | Fill:
    """Broadcasts an array and a shape against each other."""
    sizes = [extent for extent in shape if isinstance(extent, int)]
    if len(sizes) == len(shape):
        full = np.broadcast_shapes(array.shape, sizes)
        check_size(full)
        return np.broadcast_to(array, full)
    if array.size != 1 or array.ndim > len(shape):
        raise UnsupportedError("several values in a symbolic shape")
    return Fill(array.reshape(()), tuple(shape))


def without_fill(operand: Operand | Fill) -> Operand:
    if isinstance(operand, Fill):
        raise UnsupportedError(_REFUSAL)
    return operand


def broadcast(convert: Callable[..., Operand], *operands: Operand | Fill) -> Operand | Fill:
    """Converts an op that broadcasts all its operands, with a scalar in the place of each fill."""
    shapes = [operand.shape for operand in operands if isinstance(operand, Fill)]
    result = convert(*(x.scalar if isinstance(x, Fill) else x for x in operands))
    if all(covers(result.shape, shape) for shape in shapes):
        return result
    if isinstance(result, Tensor) or len(set(shapes)) > 1:
        raise UnsupportedError(_REFUSAL)
    return fill(result, shapes[0])
