"""Raising tensors to a power."""

import math
from functools import reduce
from operator import mul
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit._importing.refusals import UnsupportedError
from qkit._importing.tensor import Tensor

# Beyond this, the roundings of the products add up to more than those of exp and log.
_LARGEST_BY_PRODUCTS = 64


def fixed_power(x: Tensor, exponent: float) -> Tensor:
    """Of floats."""
    if exponent == 0:
        return x.if_above(0, 1, 1)
    if abs(exponent) == 0.5:
        return x.math("sqrt") if exponent > 0 else 1 / x.math("sqrt")
    if math.isfinite(exponent) and not exponent.is_integer():
        # Calibration would refuse the log of 0, though the result is finite.
        logarithm = x.if_zero(1, x).math("log")
        return x.if_zero(0 if exponent > 0 else math.inf, (logarithm * exponent).math("exp"))
    if not abs(exponent) <= _LARGEST_BY_PRODUCTS:
        return power(x, x.like(exponent))
    count = int(abs(exponent))
    squares = _squares(x if exponent > 0 else 1 / x, count.bit_length())
    return reduce(mul, (square for bit, square in enumerate(squares) if count >> bit & 1))


def power(x: Tensor, y: Tensor) -> Tensor:
    """Of floats, with the special cases of C's `pow`."""
    logarithm = abs(x).math("log")
    magnitude = y.if_zero(0, logarithm.if_zero(0, logarithm * y)).math("exp")

    whole, half = y.math("floor"), y * 0.5
    sign = y.if_above(whole, 1, half.if_above(half.math("floor"), -1, 1))
    # The reciprocal shows the sign of a zero.
    signed = x.like(0).if_above(x + 1 / x, magnitude * sign, magnitude)
    # Only a finite negative number has no fractional power.
    root = x.like(0).if_above(x, x.if_above(-math.inf, math.nan, signed), signed)
    return whole.if_above(y, signed, root, inclusive=True)


def are_natural(exponents: NDArray[Any], most: int = _LARGEST_BY_PRODUCTS) -> bool:
    return all(0 <= it <= most and it == int(it) for it in exponents.ravel().tolist())


def whole_power(x: Tensor, exponents: NDArray[Any]) -> Tensor:
    """By products, in which integers wrap."""
    if not are_natural(exponents, most=2**31 - 1):
        raise UnsupportedError("integers and an exponent that is not a natural number")
    counts, one = exponents.astype(np.int64), x.like(1)
    factors = [
        x.build.constant(counts >> bit & 1, bool).op("select", square, one)
        for bit, square in enumerate(_squares(x, int(counts.max(initial=1)).bit_length()))
    ]
    return reduce(mul, factors)


def _squares(x: Tensor, count: int) -> list[Tensor]:
    squares = [x]
    while len(squares) < count:
        squares.append(squares[-1] * squares[-1])
    return squares
