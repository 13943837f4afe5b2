"""Arithmetic on arrays that are known at import, such as weights that a graph binarizes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit._importing.operands import (
    INDEX_TYPES,
    SYMBOLIC_FLOAT,
    Operand,
    Tensor,
    UnsupportedError,
    dtype_of,
)

# Broadcasting lets a small file ask for any amount of memory.
_MOST_ELEMENTS = 2**28


def known(*operands: Operand) -> list[NDArray[Any]] | None:
    """Returns the operands if all are arrays of numbers, which a symbolic shape is not."""
    arrays = [x for x in operands if not isinstance(x, Tensor) and _is_native(x.dtype)]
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
    if len(dtypes) > 1 and SYMBOLIC_FLOAT in dtypes:
        raise UnsupportedError("a symbolic size as data")
    # What comes from a symbolic shape counts as int64, whichever integer type it was cast to.
    if len(dtypes) > 1 and tuple(dtypes) != INDEX_TYPES:
        raise ValueError(f"its inputs must have one type, but have {', '.join(dtypes)}")


def common_type(*operands: Operand) -> str:
    dtypes = {"float32" if dtype_of(x) == SYMBOLIC_FLOAT else dtype_of(x) for x in operands}
    check_same_type(*operands)
    return min(dtypes)  # Of int32 and int64, the former.


def as_floats(operand: Operand) -> NDArray[Any]:
    return as_numbers(operand, kinds="f")


def as_numbers(operand: Operand, kinds: str = "iuf") -> NDArray[Any]:
    if isinstance(operand, Tensor):
        raise UnsupportedError("computed data")
    if operand.dtype == object:
        raise UnsupportedError("symbolic sizes")
    if operand.dtype.kind not in kinds or not _is_native(operand.dtype):
        raise UnsupportedError(f"{dtype_of(operand)} data")
    return operand


def _is_native(dtype: np.dtype[Any]) -> bool:
    """The narrow types that onnx adds to NumPy do not round or saturate as ONNX says."""
    return dtype.kind == "b" or issubclass(dtype.type, np.integer | np.floating)
