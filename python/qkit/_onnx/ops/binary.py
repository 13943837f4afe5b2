"""Signs, comparisons and what selects by them: the ops that binarize."""

import numpy as np
from onnx.defs import OpSchema

from qkit._importing import choices, constants, idioms
from qkit._importing.builder import Builder
from qkit._importing.operands import Operand, Tensor, UnsupportedError, dtype_of
from qkit._onnx.registry import Attributes, converter

_QONNX_DOMAINS = ("onnx.brevitas", "qonnx.custom_op.general", "finn.custom_op.general")


@converter("Sign")
def sign(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    if isinstance(x, Tensor):
        return build.op("sign", build.floats(x))
    return constants.evaluate(np.sign, constants.as_floats(x))


@converter("Greater", broadcasts=True)
def greater(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    """On constants, or in [these forms](python.md#binary-models)."""
    return choices.compare(build, a, b, is_inclusive=False)


@converter("GreaterOrEqual", broadcasts=True)
def greater_or_equal(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    """On constants, or in [these forms](python.md#binary-models)."""
    return choices.compare(build, a, b, is_inclusive=True)


@converter("Less", broadcasts=True)
def less(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    """On constants, or in [these forms](python.md#binary-models)."""
    return choices.compare(build, b, a, is_inclusive=False)


@converter("LessOrEqual", broadcasts=True)
def less_or_equal(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    """On constants, or in [these forms](python.md#binary-models)."""
    return choices.compare(build, b, a, is_inclusive=True)


@converter("Not")
def logical_not(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    """On constants, or in [these forms](python.md#binary-models)."""
    if dtype_of(x) != "bool":
        raise ValueError(f"its input must be bool, but is {dtype_of(x)}")
    if (folded := choices.fold(build, np.logical_not, x)) is None:
        raise UnsupportedError("an input other than a comparison")
    return folded


@converter("Where", broadcasts=True)
def where(
    build: Builder, attributes: Attributes, condition: Operand, a: Operand, b: Operand
) -> Operand:
    """On constants and shapes, or in [these forms](python.md#binary-models)."""
    return choices.select(build, condition, a, b)


def bipolar_quant(build: Builder, attributes: Attributes, x: Operand, scale: Operand) -> Operand:
    condition = choices.compare(build, x, np.zeros((), np.float32), is_inclusive=True)
    return choices.select(build, condition, scale, idioms.negate(build, scale))


def _bipolar_quant_schema(domain: str) -> OpSchema:
    x, scale, y = (OpSchema.FormalParameter(name, "tensor(float)") for name in ("X", "scale", "Y"))
    return OpSchema("BipolarQuant", domain, 1, inputs=[x, scale], outputs=[y])


for _domain in _QONNX_DOMAINS:
    converter(f"{_domain}.BipolarQuant", schema=_bipolar_quant_schema(_domain))(bipolar_quant)
