"""Comparisons and selections on computed tensors of any type."""

from qkit._importing import constants, conversions
from qkit._importing.builder import Builder
from qkit._importing.formulas import Numbers
from qkit._importing.operands import Operand, Tensor, is_integer, restated


def truths(build: Builder, x: Operand) -> Numbers:
    """Returns booleans as 0 and 1."""
    return _held(build, x)


def booleans(x: Numbers) -> Tensor:
    """Undoes `truths`."""
    return conversions.holding(x, "bool")


def compare_integers(build: Builder, greater: Operand, lesser: Operand, inclusive: bool) -> Tensor:
    terms, dtype = conversions.common_numbers(build, greater, lesser)
    a, b = (conversions.ordered(x, dtype) for x in terms)
    return booleans(1 - b.integer("greater", a) if inclusive else a.integer("greater", b))


def equal(build: Builder, first: Operand, second: Operand) -> Tensor:
    if is_integer(constants.common_type(first, second)):
        (a, b), _ = conversions.common_numbers(build, first, second)
        return booleans(a.integer("equal", b))
    a, b = _held(build, first), _held(build, second)
    return booleans(a.if_above(b, b.if_above(a, 1, 0, inclusive=True), 0, inclusive=True))


def select(build: Builder, condition: Operand, chosen: Operand, otherwise: Operand) -> Tensor:
    mask, dtype = truths(build, condition), constants.common_type(chosen, otherwise)
    if is_integer(dtype):
        (a, b), _ = conversions.common_numbers(build, chosen, otherwise)
        return conversions.result(b + (a - b) * mask.to(a.dtype), dtype)
    values = mask.if_above(0.5, _held(build, chosen), _held(build, otherwise))
    return conversions.holding(values, dtype)


def _held(build: Builder, x: Operand) -> Numbers:
    return Numbers(build, restated(build.tensor(x), "float32"))
