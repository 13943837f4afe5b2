"""Signs, comparisons, logic and what selects by them. These are the ops that binarize."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx.defs import OpSchema

from qkit._importing import choices, constants, conversions, idioms, logic, symbolic
from qkit._importing.builder import Builder
from qkit._importing.formulas import Numbers
from qkit._importing.operands import SYMBOLIC_FLOAT, Operand, UnsupportedError, dtype_of, is_integer
from qkit._onnx.registry import Attributes, converter

_QONNX_DOMAINS = ("onnx.brevitas", "qonnx.custom_op.general", "finn.custom_op.general")


@converter("Sign")
def sign(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    if constants.known(x):
        return constants.evaluate(np.sign, constants.as_numbers(x))
    dtype, v = dtype_of(x), conversions.numbers(build, x)
    if not is_integer(dtype):
        return v.op("sign").tensor
    signs = v.maximum(-1).minimum(1)
    return conversions.result(abs(signs) if dtype == "uint64" else signs, dtype)


@converter("Equal", broadcasts=True)
def equal(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    """A symbolic size is compared only with itself or a negative."""
    if SYMBOLIC_FLOAT in (dtype_of(a), dtype_of(b)):
        raise UnsupportedError("a symbolic size, whose value decides the result")
    if (sizes := symbolic.fold(np.equal, symbolic.equal, a, b)) is not None:
        return np.asarray(sizes, bool)
    folded = choices.fold(build, np.equal, a, b)
    return logic.equal(build, a, b) if folded is None else folded


@converter("Greater", broadcasts=True)
def greater(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    return choices.compare(build, a, b, is_inclusive=False)


@converter("GreaterOrEqual", broadcasts=True)
def greater_or_equal(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    return choices.compare(build, a, b, is_inclusive=True)


@converter("Less", broadcasts=True)
def less(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    return choices.compare(build, b, a, is_inclusive=False)


@converter("LessOrEqual", broadcasts=True)
def less_or_equal(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    return choices.compare(build, b, a, is_inclusive=True)


@converter("Not")
def logical_not(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    return _logical(build, np.logical_not, lambda p: p.if_above(0.5, 0, 1), x)


@converter("And", broadcasts=True)
def logical_and(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    return _logical(build, np.logical_and, lambda p, q: p.if_above(0.5, q, 0), a, b)


@converter("Or", broadcasts=True)
def logical_or(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    return _logical(build, np.logical_or, lambda p, q: p.if_above(0.5, 1, q), a, b)


@converter("Xor", broadcasts=True)
def logical_xor(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    return _logical(build, np.logical_xor, lambda p, q: abs(p - q), a, b)


@converter("Where", broadcasts=True)
def where(
    build: Builder, attributes: Attributes, condition: Operand, a: Operand, b: Operand
) -> Operand:
    return choices.select(build, condition, a, b)


def bipolar_quant(build: Builder, attributes: Attributes, x: Operand, scale: Operand) -> Operand:
    condition = choices.compare(build, x, np.zeros((), np.float32), is_inclusive=True)
    return choices.select(build, condition, scale, idioms.negate(build, scale))


def _logical(
    build: Builder,
    function: Callable[..., Any],
    formula: Callable[..., Numbers],
    *operands: Operand,
) -> Operand:
    for operand in operands:
        if dtype_of(operand) != "bool":
            raise ValueError(f"its input must be bool, but is {dtype_of(operand)}")
    if (folded := choices.fold(build, function, *operands)) is not None:
        return folded
    return logic.booleans(formula(*(logic.truths(build, x) for x in operands)))


def _bipolar_quant_schema(domain: str) -> OpSchema:
    x, scale, y = (OpSchema.FormalParameter(name, "tensor(float)") for name in ("X", "scale", "Y"))
    return OpSchema("BipolarQuant", domain, 1, inputs=[x, scale], outputs=[y])


for _domain in _QONNX_DOMAINS:
    converter(f"{_domain}.BipolarQuant", schema=_bipolar_quant_schema(_domain))(bipolar_quant)
