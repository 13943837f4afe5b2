"""Tensors that a comparison makes take one of two values, as `qkit.step`.

A choice is built at once, and remembers its operands. An op on it and a scalar builds a second
step with other values, so `(x > 0).float() * 2 - 1` ends as one step between 1 and -1.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qkit._importing import constants, conversions, idioms, logic
from qkit._importing.builder import Builder
from qkit._importing.extents import covers
from qkit._importing.formulas import Numbers
from qkit._importing.operands import (
    FLOAT_TYPES,
    Operand,
    Tensor,
    UnsupportedError,
    dtype_of,
    is_integer,
    is_symbolic,
)


class Comparison(NamedTuple):
    """`input > threshold`, or `>=` if it is inclusive."""

    input: Tensor
    threshold: Tensor
    is_inclusive: bool


@dataclass(frozen=True, kw_only=True)
class Choice(Tensor):
    comparison: Comparison
    above: NDArray[Any]
    below: NDArray[Any]


def compare(build: Builder, greater: Operand, lesser: Operand, is_inclusive: bool) -> Operand:
    if arrays := constants.known(greater, lesser):
        constants.check_same_type(*arrays)
        return constants.evaluate(np.greater_equal if is_inclusive else np.greater, *arrays)
    if is_symbolic(greater) or is_symbolic(lesser):
        raise UnsupportedError("a symbolic size, whose value decides the result")
    if is_integer(constants.common_type(greater, lesser)):
        return logic.compare_integers(build, greater, lesser, is_inclusive)
    if not isinstance(greater, Tensor):
        # Only a constant threshold can be packed. Swapping the values instead would not hold for
        # NaN, which fails both `x < t` and `x >= t`.
        greater, lesser = idioms.negate(build, lesser), idioms.negate(build, greater)
    x = build.floats(greater)
    comparison = Comparison(x, build.floats(_compacted(lesser, x)), is_inclusive)
    return _choose(build, comparison, np.array(True), np.array(False))


def select(build: Builder, condition: Operand, chosen: Operand, otherwise: Operand) -> Operand:
    if dtype_of(condition) != "bool":
        raise ValueError(f"its condition must be bool, but is {dtype_of(condition)}")
    constants.check_same_type(chosen, otherwise)
    if arrays := constants.known(condition, chosen, otherwise):
        return constants.evaluate(np.where, *arrays)
    arrays = [x for x in (condition, chosen, otherwise) if not isinstance(x, Tensor)]
    if len(arrays) == 3 and any(map(is_symbolic, arrays)):
        return constants.evaluate(np.where, *arrays)
    are_floats = dtype_of(chosen) in FLOAT_TYPES
    if (
        isinstance(condition, Choice)
        and _is_comparison(condition)
        and (are_floats or _fit_floats(chosen, otherwise))
    ):
        above, below = (chosen, otherwise) if condition.above else (otherwise, chosen)
        return _choose(build, condition.comparison, above, below)
    return logic.select(build, condition, chosen, otherwise)


def fold(build: Builder, function: Callable[..., Any], *operands: Operand) -> Operand | None:
    """Applies a function of NumPy to arrays, or to a choice and scalars. Else returns None."""
    if arrays := constants.known(*operands):
        constants.check_same_type(*arrays)
        return constants.evaluate(function, *arrays)
    choice = next((operand for operand in operands if isinstance(operand, Choice)), None)
    if choice is None or any(x is not choice and not _is_scalar(x) for x in operands):
        return None
    constants.check_same_type(*operands)
    above, below = (
        constants.evaluate(function, *(value if isinstance(x, Tensor) else x for x in operands))
        for value in (choice.above, choice.below)
    )
    return _choose(build, choice.comparison, above, below) if _fit_floats(above, below) else None


def _choose(build: Builder, comparison: Comparison, above: Operand, below: Operand) -> Tensor:
    x, threshold, is_inclusive = comparison
    above, below = _compacted(above, x), _compacted(below, x)
    arrays = constants.known(above, below)
    values = [constants.evaluate(np.float32, a) for a in arrays] if arrays else (above, below)
    step = build.op("step", x, threshold, *map(build.floats, values), inclusive=is_inclusive)
    if arrays is None:
        return step
    held = conversions.holding(Numbers(build, step), dtype_of(above))
    return Choice(
        held.value,
        held.shape,
        held.is_constant,
        stated_dtype=held.stated_dtype,
        comparison=comparison,
        above=arrays[0],
        below=arrays[1],
    )


def _is_comparison(choice: Choice) -> bool:
    """Or its negation."""
    return choice.above.ndim == choice.below.ndim == 0 and bool(choice.above != choice.below)


def _fit_floats(*operands: Operand) -> bool:
    """Tells whether they are arrays that a step can hold."""

    def fits(array: NDArray[Any]) -> bool:
        if array.dtype.kind in "iu":
            return int(array.min(initial=0)) >= -(2**24) and int(array.max(initial=0)) <= 2**24
        return np.array_equal(constants.evaluate(np.float32, array), array, equal_nan=True)

    arrays = constants.known(*operands)
    return arrays is not None and all(map(fits, arrays))


def _is_scalar(operand: Operand) -> bool:
    arrays = constants.known(operand)
    return arrays is not None and arrays[0].size == 1


def _compacted(operand: Operand, x: Tensor) -> Operand:
    """Returns a scalar for an array that repeats one, since only steps between scalars pack."""
    if isinstance(operand, Tensor) or operand.size == 0 or not covers(x.shape, operand.shape):
        return operand
    first = np.asarray(operand.flat[0], operand.dtype)
    return first if operand.tobytes() == first.tobytes() * operand.size else operand
