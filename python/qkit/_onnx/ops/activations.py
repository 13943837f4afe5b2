"""Activations that are formulas of one tensor. Each fuses into one kernel."""

import math
from collections.abc import Callable

from qkit._importing.tensor import Tensor
from qkit._onnx.registry import Attributes, Condition, anything, converter, one_of


def _register(op_type: str, formula: Callable[..., Tensor], **accepts: Condition) -> None:
    """The formula takes the input's floats, and the attributes by their names."""
    converter(op_type, accepts)(lambda attributes, x: formula(x.floats(), **attributes))


def leaky_relu(x: Tensor, alpha: Tensor | float) -> Tensor:
    return x.if_above(0, x, x * alpha, inclusive=True)


def _hard_sigmoid(x: Tensor, alpha: float, beta: float) -> Tensor:
    return (x * alpha + beta).clip(0, 1)


def gelu(x: Tensor, approximate: str) -> Tensor:
    if approximate == "tanh":
        # (1 + tanh(u)) / 2 is sigmoid(2 * u).
        slope = 2 * math.sqrt(2 / math.pi)
        return x * (x * (x * x * (slope * 0.044715) + slope)).op("sigmoid")
    return x * 0.5 * ((x * math.sqrt(0.5)).math("erf") + 1)


def swish(x: Tensor, alpha: float) -> Tensor:
    return x * (x * alpha).op("sigmoid")


def _elu(x: Tensor, alpha: float, width: float = 1) -> Tensor:
    # Calibration also sees the side that is not chosen, so that must not overflow.
    negative = x.clip(high=0) if width == 1 else x.clip(high=0) / width
    return x.if_above(0, x, (negative.math("exp") - 1) * alpha)


def _mish(x: Tensor) -> Tensor:
    # tanh(log(1 + e)) is n / (n + 2), which is 1 long before n overflows.
    e = x.clip(high=20).math("exp")
    n = e * (e + 2)
    return x * (n / (n + 2))


def _log_of_one_plus(x: Tensor) -> Tensor:
    """For `x` in [0, 1]. Adding 1 would lose a small `x`, so this sums 2 * atanh(x / (x + 2))."""
    ratio = x / (x + 2)
    square = ratio * ratio
    total = square * (2 / 13)
    for power in (11, 9, 7, 5, 3):
        total = (total + 2 / power) * square
    return ratio * (total + 2)


_register("Celu", lambda x, alpha: _elu(x, alpha, width=alpha), alpha=lambda alpha: alpha != 0)
_register("Elu", _elu, alpha=anything)
_register("Gelu", gelu, approximate=one_of("none", "tanh"))
_register("HardSigmoid", _hard_sigmoid, alpha=anything, beta=anything)
_register("HardSwish", lambda x: x * _hard_sigmoid(x, 1 / 6, 0.5))
_register("LeakyRelu", leaky_relu, alpha=anything)
_register("Mish", _mish)
_register("Selu", lambda x, alpha, gamma: _elu(x, alpha) * gamma, alpha=anything, gamma=anything)
_register("Sigmoid", lambda x: x.op("sigmoid"))
_register("Softplus", lambda x: x.op("relu") + _log_of_one_plus((-abs(x)).math("exp")))
_register("Softsign", lambda x: x / (abs(x) + 1))
_register("Swish", swish, alpha=anything)
_register("ThresholdedRelu", lambda x, alpha: x.if_above(alpha, x, 0), alpha=anything)


@converter("PRelu")
def prelu(attributes: Attributes, x: Tensor, slope: Tensor) -> Tensor:
    """Only floats."""
    pairs = zip(reversed(x.shape), reversed(slope.shape), strict=False)
    if slope.ndim > x.ndim or any(a == 1 != b and isinstance(b, int) for a, b in pairs):
        raise ValueError(f"a slope of {list(slope.shape)} does not broadcast to {list(x.shape)}")
    return leaky_relu(x.floats(), slope.floats())
