"""Sums and means: of the rows that a Gather looked up, over images, or of arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from qkit._importing import constants, idioms, lookups
from qkit._importing.builder import Builder
from qkit._importing.operands import Operand, Tensor, UnsupportedError, as_integers, normalize_axes
from qkit._onnx.registry import Attributes, anything, converter, one_of

_ATTRIBUTES = {"axes": anything, "keepdims": one_of(0, 1), "noop_with_empty_axes": anything}


@converter("ReduceSum", _ATTRIBUTES)
def reduce_sum(
    build: Builder, attributes: Attributes, x: Operand, axes: Operand | None = None
) -> Operand:
    reduced = _axes(attributes, axes)
    if not isinstance(x, Tensor):
        return _evaluate(np.sum, attributes, x, reduced)
    if not lookups.can_pool(x, reduced):
        raise UnsupportedError("anything but a table's rows, along one axis of their indices")
    return lookups.pool(build, x, reduced[0], "sum", attributes["keepdims"])


@converter("ReduceMean", _ATTRIBUTES)
def reduce_mean(
    build: Builder, attributes: Attributes, x: Operand, axes: Operand | None = None
) -> Operand:
    reduced = _axes(attributes, axes)
    if not isinstance(x, Tensor):
        return _evaluate(np.mean, attributes, x, reduced)
    if lookups.can_pool(x, reduced):
        return lookups.pool(build, x, reduced[0], "mean", attributes["keepdims"])
    return idioms.mean(build, x, reduced, attributes["keepdims"])


def _evaluate(
    reduce: Callable[..., Any], attributes: Attributes, x: Operand, axes: list[int]
) -> Operand:
    array = constants.as_floats(x)
    if array.size == 0:
        raise UnsupportedError("an empty constant")
    if not axes and attributes.get("noop_with_empty_axes"):
        return array
    reduced = tuple(normalize_axes(axes, array.ndim)) or None
    keeps_axes = bool(attributes["keepdims"])
    with np.errstate(all="ignore"):
        return np.asarray(reduce(array, reduced, np.float64, keepdims=keeps_axes), array.dtype)


def _axes(attributes: Attributes, axes: Operand | None) -> list[int]:
    return list(attributes.get("axes", [])) if axes is None else as_integers(axes, "axes")
