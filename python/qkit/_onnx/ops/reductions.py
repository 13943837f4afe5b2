"""Reductions: of the rows that a Gather looked up, by a pool, or of arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from qkit._importing import constants, idioms, lookups
from qkit._importing.builder import Builder
from qkit._importing.extents import product
from qkit._importing.operands import (
    Operand,
    Tensor,
    UnsupportedError,
    as_extents,
    as_integers,
    dtype_of,
    is_symbolic,
    normalize_axes,
)
from qkit._onnx.registry import Attributes, anything, converter, one_of

_ATTRIBUTES = {"axes": anything, "keepdims": one_of(0, 1), "noop_with_empty_axes": one_of(0, 1)}


@converter("ReduceSum", _ATTRIBUTES)
def reduce_sum(
    build: Builder, attributes: Attributes, x: Operand, axes: Operand | None = None
) -> Operand:
    """On constants, or on [a table's rows](python.md#models-with-tables)."""
    if (reduced := _axes(attributes, axes)) is None:
        return x
    if not isinstance(x, Tensor):
        return _evaluate(np.sum, attributes, x, reduced)
    if not lookups.can_pool(x, reduced):
        raise UnsupportedError("anything but a table's rows, along one axis of their indices")
    return lookups.pool(build, x, reduced[0], "sum", attributes["keepdims"])


@converter("ReduceMean", _ATTRIBUTES)
def reduce_mean(
    build: Builder, attributes: Attributes, x: Operand, axes: Operand | None = None
) -> Operand:
    """As ReduceMax, or on [a table's rows](python.md#models-with-tables)."""
    if (reduced := _axes(attributes, axes)) is None:
        return x
    if not isinstance(x, Tensor):
        return _evaluate(np.mean, attributes, constants.as_floats(x), reduced)
    if lookups.can_pool(x, reduced):
        return lookups.pool(build, x, reduced[0], "mean", attributes["keepdims"])
    return idioms.mean(build, x, reduced, attributes["keepdims"])


@converter("ReduceMax", _ATTRIBUTES)
def reduce_max(
    build: Builder, attributes: Attributes, x: Operand, axes: Operand | None = None
) -> Operand:
    """On constants, or where a pool does it: at rank 3 over axis 1 or 2; at rank 4 over axes 1 and
    2, 2 and 3, or just 2 or 3 if its size is fixed."""
    if (reduced := _axes(attributes, axes)) is None:
        return x
    if not isinstance(x, Tensor):
        return _evaluate(np.max, attributes, x, reduced)
    data = build.tensor(x) if dtype_of(x) in ("int8", "uint8") else build.floats(x)
    return idioms.reduce_by_pool(build, "max_pool", data, reduced, attributes["keepdims"])


@converter("ReduceProd", _ATTRIBUTES)
def reduce_prod(
    build: Builder, attributes: Attributes, x: Operand, axes: Operand | None = None
) -> Operand:
    """Only on constants and shapes."""
    if (reduced := _axes(attributes, axes)) is None:
        return x
    if not is_symbolic(x) or x.ndim != 1 or dtype_of(x) != "int64":
        return _evaluate(np.prod, attributes, x, reduced)
    normalize_axes(reduced, x.ndim)
    return np.full([1] * attributes["keepdims"], product(as_extents(x, "sizes")), object)


def _evaluate(
    reduce: Callable[..., Any], attributes: Attributes, x: Operand, axes: list[int]
) -> Operand:
    array = constants.as_numbers(x)
    if array.size == 0:
        raise UnsupportedError("an empty constant")
    reduced = tuple(normalize_axes(axes, array.ndim)) or None
    wide = array.astype(np.float64) if array.dtype.kind == "f" else array
    with np.errstate(all="ignore"):
        result = reduce(wide, reduced, keepdims=bool(attributes["keepdims"]))
        return np.asarray(result).astype(array.dtype)


def _axes(attributes: Attributes, axes: Operand | None) -> list[int] | None:
    """Returns no axes for all of them, and None if the op is to do nothing."""
    listed = list(attributes.get("axes", [])) if axes is None else as_integers(axes, "axes")
    return None if not listed and attributes.get("noop_with_empty_axes") else listed
