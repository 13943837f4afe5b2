"""Activations, and ops that change nothing."""

import numpy as np

from qkit._importing import idioms
from qkit._importing.builder import Builder
from qkit._importing.operands import (
    Operand,
    Tensor,
    UnsupportedError,
    as_array,
    dtype_of,
    is_symbolic,
)
from qkit._onnx.registry import Attributes, anything, converter

_LARGEST_FLOAT = float(np.finfo(np.float32).max)


@converter("Relu")
def relu(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    return build.op("relu", build.numbers(x))


@converter("Sigmoid")
def sigmoid(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    return build.op("sigmoid", build.floats(x))


@converter("HardSigmoid", {"alpha": anything, "beta": anything})
def hard_sigmoid(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    scaled = idioms.scale(build, build.floats(x), attributes["alpha"])
    shifted = build.op("add", scaled, build.constant(np.array(attributes["beta"], np.float32)))
    return build.op("clip", shifted, min=0.0, max=1.0)


@converter("HardSwish")
def hard_swish(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    values = build.floats(x)
    gate = hard_sigmoid(build, {"alpha": 1 / 6, "beta": 0.5}, values)
    return build.op("mul", values, build.floats(gate))


@converter("Clip", {"min": anything, "max": anything})
def clip_by_attributes(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    return _clip(build, x, attributes["min"], attributes["max"])


@converter("Clip", since=11)
def clip(
    build: Builder,
    attributes: Attributes,
    x: Operand,
    low: Operand | None = None,
    high: Operand | None = None,
) -> Operand:
    """Constant bounds."""
    return _clip(build, x, _bound(low, x, -_LARGEST_FLOAT), _bound(high, x, _LARGEST_FLOAT))


@converter("Identity")
def identity(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    return x


@converter("Dropout", {"ratio": anything, "seed": anything}, spare_outputs=True)
def dropout(
    build: Builder,
    attributes: Attributes,
    x: Operand,
    ratio: Operand | None = None,
    training_mode: Operand | None = None,
) -> Operand:
    """No training mode, and no mask."""
    if training_mode is not None and as_array(training_mode, "training_mode").any():
        raise UnsupportedError("training_mode on")
    return x


def _clip(build: Builder, x: Operand, low: float, high: float) -> Operand:
    # Where the bounds cross, ONNX lets the upper one win.
    low = min(low, high)
    if isinstance(x, Tensor) or x.dtype != np.float32:
        return build.op("clip", build.numbers(x), min=low, max=high)
    return np.asarray(x.clip(np.float32(low), np.float32(high)))


def _bound(bound: Operand | None, x: Operand, default: float) -> float:
    if bound is None:
        return default
    array = as_array(bound, "bounds")
    if is_symbolic(array):
        raise UnsupportedError("symbolic bounds")
    if dtype_of(array) != dtype_of(x) or array.size != 1:
        raise ValueError(
            f"a bound must be one {dtype_of(x)}, but got {dtype_of(array)}{list(array.shape)}"
        )
    return float(array.item())
