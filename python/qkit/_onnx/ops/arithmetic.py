"""Arithmetic. On arrays it runs at import, and some of it runs nowhere else."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit._importing import choices, constants, idioms, lookups, symbolic
from qkit._importing.builder import Builder
from qkit._importing.operands import (
    SYMBOLIC_FLOAT,
    Operand,
    Tensor,
    UnsupportedError,
    as_array,
    dtype_of,
    is_constant,
    is_symbolic,
)
from qkit._onnx.registry import Attributes, converter, one_of


@converter("Add", broadcasts=True)
def add(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    if (folded := _fold(build, np.add, symbolic.add, a, b)) is not None:
        return folded
    return build.op("add", build.floats(a), build.floats(b))


@converter("Sum", broadcasts=True)
def total(build: Builder, attributes: Attributes, *terms: Operand) -> Operand:
    return reduce(partial(add, build, attributes), terms)


@converter("Mean", broadcasts=True)
def mean(build: Builder, attributes: Attributes, *terms: Operand) -> Operand:
    """Divides as Div does."""
    result = total(build, attributes, *terms)
    dtype = np.float32 if isinstance(result, Tensor) else constants.as_floats(result).dtype
    return div(build, attributes, result, np.array(len(terms), dtype))


@converter("Sub", broadcasts=True)
def sub(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    _refuse_booleans(a)
    if (folded := _fold(build, np.subtract, symbolic.subtract, a, b)) is not None:
        return folded
    return build.op("add", build.floats(a), build.floats(idioms.negate(build, b)))


@converter("Neg", broadcasts=True)
def neg(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    _refuse_booleans(x)
    if is_symbolic(x):
        return mul(build, attributes, x, np.array(-1))
    folded = choices.fold(build, np.negative, x)
    return idioms.negate(build, x) if folded is None else folded


@converter("Mul", broadcasts=True)
def mul(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    if (folded := _fold(build, np.multiply, symbolic.multiply, a, b)) is not None:
        return folded
    return lookups.multiply(build, build.floats(a), build.floats(b))


@converter("Div", broadcasts=True)
def div(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    """By a constant. A computed tensor is multiplied by the reciprocal, which may change the last
    bit."""
    _refuse_booleans(a)
    if (folded := _fold(build, _divide, symbolic.divide, a, as_array(b, "divisors"))) is not None:
        return folded
    dividend, divisor = build.floats(a), constants.as_floats(b)
    factor = constants.evaluate(np.reciprocal, divisor)
    if (np.isinf(factor) & (divisor != 0)).any():
        raise UnsupportedError("a divisor whose reciprocal overflows")
    return build.op("mul", dividend, build.floats(factor))


@converter("Mod", {"fmod": one_of(0, 1)})
def mod(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    """Only on constants and shapes."""
    _refuse_booleans(a)

    def remainder(x: NDArray[Any], y: NDArray[Any]) -> Any:
        _check_divisor(y)
        return np.fmod(x, y) if attributes["fmod"] else np.mod(x, y)

    return _fold_arrays(build, remainder, symbolic.remainder, a, b)


@converter("Min", broadcasts=True)
def minimum(build: Builder, attributes: Attributes, *operands: Operand) -> Operand:
    """A NaN passes only from the first computed input."""

    def lesser(a: Operand, b: Operand) -> Operand:
        if (folded := _fold(build, np.minimum, symbolic.either, a, b)) is not None:
            return folded
        return build.op("minimum", build.floats(a), build.floats(b))

    return reduce(lesser, sorted(operands, key=is_constant))


@converter("Max")
def maximum(build: Builder, attributes: Attributes, *operands: Operand) -> Operand:
    """Only on constants and shapes."""
    return reduce(partial(_fold_arrays, build, np.maximum, symbolic.either), operands)


@converter("Equal")
def equal(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    """Only on constants and shapes. A symbolic size is compared only with itself or a negative."""
    if SYMBOLIC_FLOAT in (dtype_of(a), dtype_of(b)):
        raise UnsupportedError("a symbolic size, whose value decides the result")
    return np.asarray(_fold_arrays(build, np.equal, symbolic.equal, a, b), bool)


@converter("Pow")
def power(build: Builder, attributes: Attributes, x: Operand, exponent: Operand) -> Operand:
    """Only on constant floats."""
    base, exponents = constants.as_floats(x), constants.known(exponent)
    if exponents is None:
        raise UnsupportedError("computed exponents")
    # In f64, where the error of the host's libm is far below the last bit of an f32.
    result = constants.evaluate(np.float_power, base, *exponents)
    return constants.evaluate(base.dtype.type, result)


@converter("Sqrt")
def sqrt(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    """Only on constants and shapes."""
    return _of_floats(np.sqrt, x)


@converter("Floor")
def floor(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    """Only on constants and shapes."""
    return _of_floats(np.floor, x)


@converter("Ceil")
def ceil(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    """Only on constants and shapes."""
    return _of_floats(np.ceil, x)


@converter("Abs")
def absolute(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    """Only on constants."""
    return constants.evaluate(np.abs, constants.as_numbers(x))


def _fold(
    build: Builder, function: Callable[..., Any], rule: symbolic.Rule, a: Operand, b: Operand
) -> Operand | None:
    folded = symbolic.fold(function, rule, a, b)
    return choices.fold(build, function, a, b) if folded is None else folded


def _fold_arrays(
    build: Builder, function: Callable[..., Any], rule: symbolic.Rule, a: Operand, b: Operand
) -> Operand:
    if (folded := _fold(build, function, rule, as_array(a, "data"), as_array(b, "data"))) is None:
        raise UnsupportedError(f"{dtype_of(a)} data")
    return folded


def _of_floats(function: Callable[..., Any], x: Operand) -> Operand:
    if dtype_of(x) == SYMBOLIC_FLOAT:
        return x  # Nothing is known of it, before or after.
    return constants.evaluate(function, constants.as_floats(x))


def _divide(a: NDArray[Any], b: NDArray[Any]) -> Any:
    """Integers round towards zero."""
    _check_divisor(b)
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _check_divisor(divisor: NDArray[Any]) -> None:
    if divisor.dtype.kind != "f" and not divisor.all():
        raise ValueError("it divides an integer by zero")


def _refuse_booleans(operand: Operand) -> None:
    if dtype_of(operand) == "bool":
        raise ValueError("it takes numbers, but got bool")
