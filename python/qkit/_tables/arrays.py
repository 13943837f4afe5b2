"""Turning what users pass into the arrays that generated code reads, without needless copies."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qkit._arguments import to_array
from qkit._float_mode import default_float_mode
from qkit._native import Error

_INDEX_TYPES = frozenset(map(np.dtype, ("int32", "int64")))
_LARGEST_INDEX = np.uint64(2**63 - 1)


def is_dense(array: NDArray[Any], dtype: np.dtype[Any]) -> bool:
    flags = array.flags
    return flags.c_contiguous and flags.aligned and array.dtype == dtype


def to_integers(name: str, value: ArrayLike) -> NDArray[Any]:
    """Returns dense int32 or int64."""
    array = value if type(value) is np.ndarray else to_array(name, value)
    flags = array.flags
    if array.dtype in _INDEX_TYPES and flags.c_contiguous and flags.aligned:
        return array
    if not array.size:  # NumPy takes [] for floats.
        return np.empty(array.shape, np.int64)
    if array.dtype.kind not in "iu":
        raise Error(f"{name} must be integers of at most 64 bits, but are {array.dtype.name}")
    if array.dtype.name == "uint64" and array.max() > _LARGEST_INDEX:
        position = np.argmax(array > _LARGEST_INDEX)
        raise Error(f"{name}[{position}] is {array.flat[position]}, which int64 cannot hold")
    return np.array(array, np.int64, order="C")


def to_floats(
    name: str, array: NDArray[Any], dtype: np.dtype[Any], first_row: int = 0
) -> NDArray[Any]:
    """Returns dense floats. Errors count the rows from `first_row` on."""
    if is_dense(array, dtype):
        return array
    if array.dtype.kind not in "fiu":
        raise Error(f"{name} must be real numbers, but are {array.dtype.name}")
    with default_float_mode():
        floats = np.array(array, dtype, order="C")
    is_infinite = np.isinf(floats)
    if is_infinite.any() and len(overflows := np.argwhere(is_infinite & np.isfinite(array))):
        where = overflows[0].tolist()
        value = array[tuple(where)]
        if where:
            where[0] += first_row
        raise Error(f"{name}{where} is {value}, which {dtype.name} cannot hold")
    return floats


def check_matrix(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or not shape[1]:
        raise Error(f"{name} must have two axes and a column, but the shape is {list(shape)}")


def table_dtype(name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Checks an array of a table's floats, and returns the type in which kernels take them."""
    check_matrix(name, shape)
    if dtype.kind != "f":
        raise Error(f"{name} must hold float16, float32 or float64, not {dtype.name}")
    return np.dtype("float16" if dtype.name == "float16" else "float32")
