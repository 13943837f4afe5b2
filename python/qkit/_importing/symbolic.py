"""Arithmetic on shapes that hold symbols.

A result that cannot be told is Unknown. It may still be a size in a reshape, where it takes what
the other sizes leave.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit._importing import constants
from qkit._importing.extents import Extent, Symbol, Unknown, UnknownFloat, product, quotient
from qkit._importing.operands import (
    INDEX_TYPES,
    SYMBOLIC_FLOAT,
    Operand,
    Tensor,
    UnsupportedError,
    dtype_of,
    is_symbolic,
)

Rule = Callable[[Extent, Extent], Extent]


def fold(function: Callable[..., Any], rule: Rule, a: Operand, b: Operand) -> NDArray[Any] | None:
    """Applies `rule` where an element is a symbol, and a function of NumPy elsewhere.

    Returns None unless both operands are arrays, and one is symbolic.
    """
    if isinstance(a, Tensor) or isinstance(b, Tensor) or not (is_symbolic(a) or is_symbolic(b)):
        return None
    dtypes = {dtype_of(a), dtype_of(b)}
    if SYMBOLIC_FLOAT in dtypes:
        return constants.evaluate(np.frompyfunc(lambda x, y: UnknownFloat(), 2, 1), a, b)
    if not dtypes <= set(INDEX_TYPES):
        raise ValueError(f"its inputs must have one type, but have {', '.join(sorted(dtypes))}")

    def apply(x: Extent, y: Extent) -> Extent:
        if isinstance(x, Symbol) or isinstance(y, Symbol):
            return rule(x, y)
        return int(constants.evaluate(function, np.array(x), np.array(y)))

    return constants.evaluate(np.frompyfunc(apply, 2, 1), a, b)


def settled(array: NDArray[Any]) -> NDArray[Any]:
    """Returns plain integers for a shape in which no symbol is left."""
    if array.dtype != object or any(isinstance(x, Symbol) for x in array.flat):
        return array
    try:
        return array.astype(np.int64)
    except OverflowError:
        raise ValueError("a size overflows int64") from None


def cast(array: NDArray[Any], dtype: str) -> NDArray[Any]:
    if dtype in INDEX_TYPES and dtype_of(array) != SYMBOLIC_FLOAT:
        return array
    if dtype not in (*INDEX_TYPES, "float32", "float64"):
        raise UnsupportedError(f"a conversion from symbolic sizes to {dtype}")
    kind = Unknown if dtype in INDEX_TYPES else UnknownFloat
    return np.array([kind() for _ in array.flat], object).reshape(array.shape)


def add(a: Extent, b: Extent) -> Extent:
    return a if b == 0 else b if a == 0 else Unknown()


def subtract(a: Extent, b: Extent) -> Extent:
    return a if b == 0 else 0 if a == b else Unknown()


def multiply(a: Extent, b: Extent) -> Extent:
    return product([a, b])


def divide(a: Extent, b: Extent) -> Extent:
    if b == 0:
        raise ValueError("it divides an integer by zero")
    exact = quotient(a, b)
    return Unknown() if exact is None else exact


def remainder(a: Extent, b: Extent) -> Extent:
    if b == 0:
        raise ValueError("it divides an integer by zero")
    return Unknown() if quotient(a, b) is None else 0


def either(a: Extent, b: Extent) -> Extent:
    """The lesser or the greater."""
    return a if a == b else Unknown()


def equal(a: Extent, b: Extent) -> bool:
    """PyTorch exports `expand` with a test of each size against -1."""
    is_negative = any(isinstance(x, int) and x < 0 for x in (a, b))
    if a != b and (not is_negative or isinstance(a, Unknown) or isinstance(b, Unknown)):
        raise UnsupportedError("a symbolic size, whose value decides the result")
    return a == b
