"""Arithmetic on arrays that are known at import, such as weights that a graph binarizes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit._importing.operands import Operand, Tensor, UnsupportedError, dtype_of

# Broadcasting lets a small file ask for any amount of memory.
_MOST_ELEMENTS = 2**28


def known(*operands: Operand) -> list[NDArray[Any]] | None:
    """Returns the operands if all are arrays of numbers, which a shape is not."""
    arrays = [x for x in operands if not isinstance(x, Tensor) and x.dtype.kind in "biuf"]
    return arrays if len(arrays) == len(operands) else None


def evaluate(function: Callable[..., Any], *arrays: NDArray[Any]) -> NDArray[Any]:
    """Applies a function of NumPy that broadcasts. Infinities and NaN are results like any."""
    check_size(np.broadcast_shapes(*(array.shape for array in arrays)))
    with np.errstate(all="ignore"):
        return np.asarray(function(*arrays))


def check_size(shape: Sequence[int]) -> None:
    if math.prod(shape) > _MOST_ELEMENTS:
        raise UnsupportedError(f"a constant result as large as {list(shape)}")


def check_same_type(*operands: Operand) -> None:
    dtypes = sorted({dtype_of(operand) for operand in operands})
    if len(dtypes) > 1:
        raise ValueError(f"its inputs must have one type, but have {', '.join(dtypes)}")


def as_floats(operand: Operand) -> NDArray[Any]:
    if isinstance(operand, Tensor):
        raise UnsupportedError("computed data")
    if operand.dtype.kind != "f":
        raise UnsupportedError(f"{dtype_of(operand)} data")
    return operand
