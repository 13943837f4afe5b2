"""Activations that are formulas of one tensor. Each fuses into one kernel."""

import math

from qkit._importing.builder import Builder
from qkit._importing.extents import Symbol
from qkit._importing.formulas import Numbers, floats
from qkit._importing.operands import Operand
from qkit._onnx.registry import Attributes, anything, converter, one_of

_ALPHA = {"alpha": anything}


@converter("Sigmoid")
def sigmoid(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    return build.op("sigmoid", build.floats(x))


@converter("HardSigmoid", {"alpha": anything, "beta": anything})
def hard_sigmoid(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    return _hard_sigmoid(floats(build, x), attributes["alpha"], attributes["beta"]).tensor


@converter("HardSwish")
def hard_swish(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    v = floats(build, x)
    return (v * _hard_sigmoid(v, 1 / 6, 0.5)).tensor


@converter("Swish", _ALPHA)
def swish(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    v = floats(build, x)
    return (v * (v * float(attributes["alpha"])).op("sigmoid")).tensor


@converter("Gelu", {"approximate": one_of("none", "tanh")})
def gelu(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    v = floats(build, x)
    if attributes["approximate"] == "tanh":
        # (1 + tanh(u)) / 2 is sigmoid(2 * u).
        slope = 2 * math.sqrt(2 / math.pi)
        return (v * (v * (v * v * (slope * 0.044715) + slope)).op("sigmoid")).tensor
    return (v * 0.5 * ((v * math.sqrt(0.5)).math("erf") + 1)).tensor


@converter("LeakyRelu", _ALPHA)
def leaky_relu(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    v = floats(build, x)
    return v.if_above(0, v, v * attributes["alpha"], inclusive=True).tensor


@converter("PRelu")
def prelu(build: Builder, attributes: Attributes, x: Operand, slope: Operand) -> Operand:
    """Only floats."""
    pairs = zip(reversed(x.shape), reversed(slope.shape), strict=False)
    if slope.ndim > x.ndim or any(a == 1 != b and not isinstance(b, Symbol) for a, b in pairs):
        raise ValueError(f"a slope of {list(slope.shape)} does not broadcast to {list(x.shape)}")
    v = floats(build, x)
    return v.if_above(0, v, v * floats(build, slope), inclusive=True).tensor


@converter("ThresholdedRelu", _ALPHA)
def thresholded_relu(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    v = floats(build, x)
    return v.if_above(attributes["alpha"], v, 0).tensor


@converter("Elu", _ALPHA)
def elu(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    return _elu(floats(build, x), attributes["alpha"]).tensor


@converter("Selu", {"alpha": anything, "gamma": anything})
def selu(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    return (_elu(floats(build, x), attributes["alpha"]) * float(attributes["gamma"])).tensor


@converter("Celu", {"alpha": lambda alpha: alpha != 0})
def celu(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    alpha = attributes["alpha"]
    return _elu(floats(build, x), alpha, width=alpha).tensor


@converter("Softplus")
def softplus(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    v = floats(build, x)
    return (v.op("relu") + _log_of_one_plus((-abs(v)).math("exp"))).tensor


@converter("Softsign")
def softsign(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    v = floats(build, x)
    return (v / (abs(v) + 1)).tensor


@converter("Mish")
def mish(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    v = floats(build, x)
    # tanh(log(1 + e)) is n / (n + 2), which is 1 long before n overflows.
    e = v.clip(high=20).math("exp")
    n = e * (e + 2)
    return (v * (n / (n + 2))).tensor


def _hard_sigmoid(x: Numbers, alpha: float, beta: float) -> Numbers:
    return (x * alpha + beta).clip(0, 1)


def _elu(x: Numbers, alpha: float, width: float = 1) -> Numbers:
    # Calibration also sees the side that is not chosen, so that must not overflow.
    negative = x.clip(high=0) if width == 1 else x.clip(high=0) / width
    return x.if_above(0, x, (negative.math("exp") - 1) * alpha)


def _log_of_one_plus(x: Numbers) -> Numbers:
    """For `x` in [0, 1]. Adding 1 would lose a small `x`, so this sums 2 * atanh(x / (x + 2))."""
    ratio = x / (x + 2)
    square = ratio * ratio
    total = square * (2 / 13)
    for power in (11, 9, 7, 5, 3):
        total = (total + 2 / power) * square
    return ratio * (total + 2)
