"""Arithmetic that broadcasts. On arrays it runs at import."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit._importing import choices, constants, conversions, idioms, powers, symbolic
from qkit._importing.builder import Builder
from qkit._importing.formulas import Numbers, floats
from qkit._importing.operands import (
    FLOAT_TYPES,
    Operand,
    Tensor,
    UnsupportedError,
    dtype_of,
    is_constant,
    is_integer,
    is_symbolic,
    restated,
)
from qkit._onnx.registry import Attributes, converter, one_of


@converter("Add", broadcasts=True)
def add(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    if (folded := _fold(build, np.add, symbolic.add, a, b)) is not None:
        return folded
    return _compute(build, operator.add, a, b)


@converter("Sum", broadcasts=True)
def total(build: Builder, attributes: Attributes, *terms: Operand) -> Operand:
    return reduce(partial(add, build, attributes), terms)


@converter("Mean", broadcasts=True)
def mean(build: Builder, attributes: Attributes, *terms: Operand) -> Operand:
    result = total(build, attributes, *terms)
    if is_symbolic(result) or is_integer(dtype_of(result)):
        raise UnsupportedError(f"{dtype_of(result)} data")
    return div(build, attributes, result, np.array(len(terms), dtype_of(result)))


@converter("Sub", broadcasts=True)
def sub(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    if (folded := _fold(build, np.subtract, symbolic.subtract, a, b)) is not None:
        return folded
    if dtype_of(b) == "float32":
        return _compute(build, operator.add, a, idioms.negate(build, b))
    return _compute(build, operator.sub, a, b)


@converter("Neg", broadcasts=True)
def neg(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    _refuse_booleans(x)
    if is_symbolic(x):
        return mul(build, attributes, x, np.array(-1))
    folded = choices.fold(build, np.negative, x)
    return _compute(build, operator.neg, x) if folded is None else folded


@converter("Abs")
def absolute(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    _refuse_booleans(x)
    if dtype_of(x).startswith("uint"):
        return x
    folded = choices.fold(build, np.abs, x)
    return _compute(build, abs, x) if folded is None else folded


@converter("Mul", broadcasts=True)
def mul(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    if (folded := _fold(build, np.multiply, symbolic.multiply, a, b)) is not None:
        return folded
    return _compute(build, operator.mul, a, b)


@converter("Div", broadcasts=True)
def div(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    """Not computed uint64. Floats [divide truly](arithmetic.md), wherever that can be told."""
    if (folded := _fold(build, _divide, symbolic.divide, a, b)) is not None:
        return folded
    _check_division(b)
    return _compute(build, operator.truediv, a, b)


@converter("Mod", {"fmod": one_of(0, 1)})
def mod(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    """Not computed floats or uint64."""

    def of_arrays(x: NDArray[Any], y: NDArray[Any]) -> Any:
        _check_divisor(y)
        return np.fmod(x, y) if attributes["fmod"] else np.mod(x, y)

    def of_integers(x: Numbers, y: Numbers) -> Numbers:
        rest = x - x / y * y
        if attributes["fmod"] or dtype_of(a).startswith("uint"):
            return rest
        sign = y.maximum(-1).minimum(1)
        return rest + y * rest.like(0).integer("greater", rest * sign)

    if (folded := _fold(build, of_arrays, symbolic.remainder, a, b)) is not None:
        return folded
    if not is_integer(constants.common_type(a, b)):
        raise UnsupportedError("computed floats")
    _check_division(b)
    return _compute(build, of_integers, a, b)


@converter("Min", broadcasts=True)
def minimum(build: Builder, attributes: Attributes, *operands: Operand) -> Operand:
    return reduce(partial(lesser, build), sorted(operands, key=is_constant))


@converter("Max", broadcasts=True)
def maximum(build: Builder, attributes: Attributes, *operands: Operand) -> Operand:
    return reduce(partial(greater, build), sorted(operands, key=is_constant))


@converter("Pow")
def power(build: Builder, attributes: Attributes, x: Operand, exponent: Operand) -> Operand:
    """Integers need constant exponents that are natural numbers. Floats are raised by exp and log,
    to about 5 digits, unless the exponent is one constant: ±0.5, or a whole number up to 64."""
    _refuse_booleans(x)
    exponents = constants.known(exponent)
    if is_integer(dtype_of(x)):
        if exponents is None:
            raise UnsupportedError("integers and computed exponents")
        return _compute(build, partial(powers.whole_power, exponents=exponents[0]), x)
    if exponents and (bases := constants.known(x)):
        # In f64, where the error of the host's libm is far below the last bit of an f32.
        result = constants.evaluate(np.float_power, *bases, *exponents)
        return constants.evaluate(bases[0].dtype.type, result)
    if exponents and exponents[0].size == 1 and exponent.ndim <= x.ndim:
        return powers.fixed_power(floats(build, x), float(exponents[0].item())).tensor
    y = floats(build, conversions.convert(build, exponent, "float32"))
    return powers.power(floats(build, x), y).tensor


def lesser(build: Builder, a: Operand, b: Operand) -> Operand:
    if (folded := _fold(build, np.minimum, symbolic.either, a, b)) is not None:
        return folded
    return _by_order(build, Numbers.minimum, a, b)


def greater(build: Builder, a: Operand, b: Operand) -> Operand:
    if (folded := _fold(build, np.maximum, symbolic.either, a, b)) is not None:
        return folded
    dtype, bounds = constants.common_type(a, b), constants.known(b)
    is_one_float = dtype in FLOAT_TYPES and bounds and bounds[0].size == 1 and b.ndim <= a.ndim
    if bounds and is_one_float and not np.isnan(bounds[0]):
        # Unlike a maximum, this fuses with a layer and keeps codes.
        return restated(floats(build, a).clip(low=bounds[0].item()).tensor, dtype)
    return _by_order(build, Numbers.maximum, a, b)


def _compute(build: Builder, formula: Callable[..., Numbers], *operands: Operand) -> Tensor:
    terms, dtype = conversions.common_numbers(build, *operands)
    return conversions.result(formula(*terms), dtype)


def _by_order(
    build: Builder, choose: Callable[[Numbers, Numbers], Numbers], a: Operand, b: Operand
) -> Tensor:
    ordered = partial(conversions.ordered, dtype=dtype_of(a))
    return _compute(build, lambda x, y: ordered(choose(ordered(x), ordered(y))), a, b)


def _fold(
    build: Builder, function: Callable[..., Any], rule: symbolic.Rule, a: Operand, b: Operand
) -> Operand | None:
    _refuse_booleans(a)
    folded = symbolic.fold(function, rule, a, b)
    return choices.fold(build, function, a, b) if folded is None else folded


def _divide(a: NDArray[Any], b: NDArray[Any]) -> Any:
    """Integers round towards zero."""
    _check_divisor(b)
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _check_division(divisor: Operand) -> None:
    if dtype_of(divisor) == "uint64":
        raise UnsupportedError("uint64 data")
    if arrays := constants.known(divisor):
        _check_divisor(*arrays)


def _check_divisor(divisor: NDArray[Any]) -> None:
    if divisor.dtype.kind != "f" and not divisor.all():
        raise ValueError("it divides an integer by zero")


def _refuse_booleans(operand: Operand) -> None:
    if dtype_of(operand) == "bool":
        raise ValueError("it takes numbers, but got bool")
