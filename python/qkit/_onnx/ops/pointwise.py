"""Ops that limit values, and ops that change nothing."""

import numpy as np

from qkit._importing import constants, idioms
from qkit._importing.builder import Builder
from qkit._importing.fills import Fill
from qkit._importing.operands import (
    FLOAT_TYPES,
    Operand,
    Tensor,
    UnsupportedError,
    as_array,
    dtype_of,
    is_integer,
    is_symbolic,
)
from qkit._onnx.ops.arithmetic import greater, lesser
from qkit._onnx.registry import Attributes, anything, converter

_CLAMPED_CODES = ("int8", "uint8", "int16")
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


@converter("Relu")
def relu(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    dtype = dtype_of(x)
    if is_integer(dtype) and dtype not in _CLAMPED_CODES:
        return greater(build, x, np.zeros((), dtype))
    return build.op("relu", _clamped(build, x))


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
    bounds = [bound for bound in (low, high) if bound is not None]
    for bound in bounds:
        constants.check_same_type(x, bound)
        if any(size != 1 for size in bound.shape):
            raise ValueError(f"a bound must be one number, but has shape {list(bound.shape)}")
    are_known = not any(isinstance(bound, Tensor) or is_symbolic(bound) for bound in bounds)
    if are_known and dtype_of(x) in (*FLOAT_TYPES, *_CLAMPED_CODES):
        return _clip(build, x, _bound(low, -_LARGEST_FLOAT), _bound(high, _LARGEST_FLOAT))
    if low is not None:
        x = greater(build, x, idioms.reshape(build, low, []))
    return x if high is None else lesser(build, x, idioms.reshape(build, high, []))


@converter("Identity")
def identity(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    return x


@converter("Dropout", {"ratio": anything, "seed": anything}, spare_outputs=True)
def dropout_with_float_mask(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    """No mask."""
    return x


@converter("Dropout", {"ratio": anything, "seed": anything}, since=10, several_outputs=True)
def dropout(
    build: Builder,
    attributes: Attributes,
    x: Operand,
    ratio: Operand | None = None,
    training_mode: Operand | None = None,
    *,
    outputs: int,
) -> list[Operand | Fill]:
    """No training mode, unless the ratio is 0."""
    is_training = training_mode is not None and as_array(training_mode, "training_mode").any()
    if is_training and (ratio is None or as_array(ratio, "ratios").any()):
        raise UnsupportedError("training_mode on")
    return [x, Fill(np.array(True), x.shape)]


def _clip(build: Builder, x: Operand, low: float, high: float) -> Operand:
    # Where the bounds cross, ONNX lets the upper one win.
    low = min(low, high)
    if isinstance(x, Tensor) or x.dtype != np.float32:
        return build.op("clip", _clamped(build, x), min=low, max=high)
    return np.asarray(x.clip(np.float32(low), np.float32(high)))


def _clamped(build: Builder, x: Operand) -> Tensor:
    return build.numbers(x) if dtype_of(x) in _CLAMPED_CODES else build.floats(x)


def _bound(bound: Operand | None, default: float) -> float:
    return default if bound is None else float(as_array(bound, "bounds").item())
