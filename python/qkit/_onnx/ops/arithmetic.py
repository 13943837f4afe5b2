"""Arithmetic. On arrays it runs at import, and some of it runs nowhere else."""

import numpy as np

from qkit._importing import choices, constants, idioms, lookups
from qkit._importing.builder import Builder
from qkit._importing.operands import Operand, UnsupportedError, as_array, dtype_of
from qkit._onnx.registry import Attributes, converter


@converter("Add", broadcasts=True)
def add(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    if (folded := choices.fold(build, np.add, a, b)) is not None:
        return folded
    return build.op("add", build.floats(a), build.floats(b))


@converter("Sub", broadcasts=True)
def sub(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    _refuse_booleans(a)
    if (folded := choices.fold(build, np.subtract, a, b)) is not None:
        return folded
    return build.op("add", build.floats(a), build.floats(idioms.negate(build, b)))


@converter("Neg", broadcasts=True)
def neg(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    _refuse_booleans(x)
    folded = choices.fold(build, np.negative, x)
    return idioms.negate(build, x) if folded is None else folded


@converter("Mul", broadcasts=True)
def mul(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    if (folded := choices.fold(build, np.multiply, a, b)) is not None:
        return folded
    return lookups.multiply(build, build.floats(a), build.floats(b))


@converter("Div", broadcasts=True)
def div(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    divisor = constants.as_floats(as_array(b, "divisors"))
    if (folded := choices.fold(build, np.divide, a, divisor)) is not None:
        return folded
    factor = constants.evaluate(np.reciprocal, divisor)
    if (np.isinf(factor) & (divisor != 0)).any():
        raise UnsupportedError("a divisor whose reciprocal overflows")
    return build.op("mul", build.floats(a), build.floats(factor))


@converter("Pow")
def power(build: Builder, attributes: Attributes, x: Operand, exponent: Operand) -> Operand:
    base, exponents = constants.as_floats(x), constants.known(exponent)
    if exponents is None:
        raise UnsupportedError("computed exponents")
    # In f64, where the error of the host's libm is far below the last bit of an f32.
    result = constants.evaluate(np.float_power, base, *exponents)
    return constants.evaluate(base.dtype.type, result)


@converter("Sqrt")
def sqrt(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    return constants.evaluate(np.sqrt, constants.as_floats(x))


@converter("Abs")
def absolute(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    return constants.evaluate(np.abs, constants.as_floats(x))


def _refuse_booleans(operand: Operand) -> None:
    if dtype_of(operand) == "bool":
        raise ValueError("it takes numbers, but got bool")
