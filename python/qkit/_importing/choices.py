"""Tensors that a comparison makes take one of two values, as `qkit.step`.

A choice is built at once, and remembers its operands. An op on it and a scalar builds a second
step with other values, so `(x > 0).float() * 2 - 1` ends as one step between 1 and -1.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qkit._importing import constants, idioms
from qkit._importing.builder import Builder
from qkit._importing.extents import covers
from qkit._importing.operands import Operand, Tensor, UnsupportedError, dtype_of, is_symbolic


class Comparison(NamedTuple):
    """`input > threshold`, or `>=` if it is inclusive."""

    input: Tensor
    threshold: Tensor
    is_inclusive: bool


@dataclass(frozen=True, kw_only=True)
class Choice(Tensor):
    """The graph holds floats, whatever the type of the two values."""

    comparison: Comparison
    above: NDArray[Any]
    below: NDArray[Any]


def compare(build: Builder, greater: Operand, lesser: Operand, is_inclusive: bool) -> Operand:
    if arrays := constants.known(greater, lesser):
        constants.check_same_type(*arrays)
        return constants.evaluate(np.greater_equal if is_inclusive else np.greater, *arrays)
    if is_symbolic(greater) or is_symbolic(lesser):
        raise UnsupportedError("a symbolic size, whose value decides the result")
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
    if not isinstance(condition, Choice) or not _is_comparison(condition):
        raise UnsupportedError("a condition other than a comparison of computed floats")
    above, below = (chosen, otherwise) if condition.above else (otherwise, chosen)
    return _choose(build, condition.comparison, above, below)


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
    return _choose(build, choice.comparison, above, below)


def _choose(build: Builder, comparison: Comparison, above: Operand, below: Operand) -> Tensor:
    x, threshold, is_inclusive = comparison
    above, below = _compacted(above, x), _compacted(below, x)
    arrays = constants.known(above, below)
    values = [constants.evaluate(np.float32, a) for a in arrays] if arrays else (above, below)
    step = build.op("step", x, threshold, *map(build.floats, values), inclusive=is_inclusive)
    if arrays is None:
        return step
    return Choice(
        step.value,
        step.shape,
        step.is_constant,
        stated_dtype=None if dtype_of(above) == "float32" else dtype_of(above),
        comparison=comparison,
        above=arrays[0],
        below=arrays[1],
    )


def _is_comparison(choice: Choice) -> bool:
    """Or its negation."""
    return choice.above.ndim == choice.below.ndim == 0 and bool(choice.above != choice.below)


def _is_scalar(operand: Operand) -> bool:
    arrays = constants.known(operand)
    return arrays is not None and arrays[0].size == 1


def _compacted(operand: Operand, x: Tensor) -> Operand:
    """Returns a scalar for an array that repeats one, since only steps between scalars pack."""
    if isinstance(operand, Tensor) or operand.size == 0 or not covers(x.shape, operand.shape):
        return operand
    first = np.asarray(operand.flat[0], operand.dtype)
    return first if operand.tobytes() == first.tobytes() * operand.size else operand
