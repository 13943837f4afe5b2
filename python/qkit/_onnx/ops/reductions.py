"""Reductions. Those of images become pools."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from qkit._importing import constants, conversions, idioms, logic
from qkit._importing.builder import Builder
from qkit._importing.extents import product
from qkit._importing.formulas import Numbers, floats
from qkit._importing.operands import (
    FLOAT_TYPES,
    Operand,
    Tensor,
    UnsupportedError,
    as_extents,
    as_integers,
    dtype_of,
    is_integer,
    is_symbolic,
    normalize_axes,
    normalize_axis,
)
from qkit._onnx.registry import Attributes, anything, converter, one_of

_FLAG = one_of(0, 1)
_ATTRIBUTES = {"axes": anything, "keepdims": _FLAG, "noop_with_empty_axes": _FLAG}
_INDEX_ATTRIBUTES = {"axis": anything, "keepdims": _FLAG, "select_last_index": _FLAG}
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class _Reduction:
    build: Builder
    x: Operand
    axes: list[int]
    keeps_axes: bool

    def folded(self, function: Callable[..., Any]) -> Operand | None:
        """Reduces an array by a function of NumPy."""
        if not constants.known(self.x):
            return None
        array = constants.as_numbers(self.x, kinds="biuf")
        if array.size == 0:
            raise UnsupportedError("an empty constant")
        wide = array.astype(np.float64) if array.dtype.kind == "f" else array
        with np.errstate(all="ignore"):
            result = function(wide, tuple(self.axes), keepdims=self.keeps_axes)
            return np.asarray(result).astype(array.dtype)

    def pooled(self, op: str, *dtypes: str) -> Operand | None:
        """A pool runs on codes, and in the layout of a convolution."""
        x = self.x
        # The last axis by itself holds features, as in a transformer.
        is_of_features = self.axes == [x.ndim - 1]
        if isinstance(x, Tensor) and dtype_of(x) in dtypes and not is_of_features:
            with suppress(UnsupportedError):
                return idioms.reduce_by_pool(self.build, op, x, self.axes, self.keeps_axes)
        return None

    def numbers(self) -> Numbers:
        x = conversions.numbers(self.build, self.x)
        return x if x.are_floats else x.to("int64")

    def sum(self, x: Numbers) -> Numbers:
        return x.reduce("sum", self.axes)

    def result(self, x: Numbers, dtype: str | None = None) -> Operand:
        y = conversions.result(x, dtype or dtype_of(self.x))
        return y if self.keeps_axes or not self.axes else idioms.squeeze(self.build, y, self.axes)


_Reducer = Callable[[_Reduction], Operand]


def _reduction(op_type: str) -> Callable[[_Reducer], _Reducer]:
    def register(compute: _Reducer) -> _Reducer:
        def convert(
            build: Builder, attributes: Attributes, x: Operand, axes: Operand | None = None
        ) -> Operand:
            listed = list(attributes.get("axes", [])) if axes is None else as_integers(axes, "axes")
            if not listed and not attributes.get("noop_with_empty_axes"):
                listed = list(range(x.ndim))
            reduced = sorted(normalize_axes(listed, x.ndim))
            return compute(_Reduction(build, x, reduced, bool(attributes["keepdims"])))

        convert.__doc__ = compute.__doc__
        converter(op_type, _ATTRIBUTES)(convert)
        return compute

    return register


@_reduction("ReduceSum")
def reduce_sum(r: _Reduction) -> Operand:
    if (folded := r.folded(np.sum)) is not None:
        return folded
    return r.result(r.sum(r.numbers()))


@_reduction("ReduceMean")
def reduce_mean(r: _Reduction) -> Operand:
    """Only floats."""
    if is_integer(dtype_of(r.x)):
        raise UnsupportedError(f"{dtype_of(r.x)} data")
    special = r.pooled("avg_pool", *FLOAT_TYPES) or r.folded(np.mean)
    return r.result(r.numbers().reduce("mean", r.axes)) if special is None else special


@_reduction("ReduceProd")
def reduce_prod(r: _Reduction) -> Operand:
    if is_symbolic(r.x) and r.axes == [0] and r.x.ndim == 1 and dtype_of(r.x) == "int64":
        return np.full([1] * r.keeps_axes, product(as_extents(r.x, "sizes")), object)
    if (folded := r.folded(np.prod)) is not None:
        return folded
    return r.result(r.numbers().reduce("product", r.axes))


@_reduction("ReduceMax")
def reduce_max(r: _Reduction) -> Operand:
    special = r.pooled("max_pool", *FLOAT_TYPES, "int8", "uint8") or r.folded(np.max)
    return _extreme(r, is_least=False) if special is None else special


@_reduction("ReduceMin")
def reduce_min(r: _Reduction) -> Operand:
    folded = r.folded(np.min)
    return _extreme(r, is_least=True) if folded is None else folded


@_reduction("ReduceL1")
def reduce_l1(r: _Reduction) -> Operand:
    x = r.numbers()
    return r.result(r.sum(x if dtype_of(r.x).startswith("uint") else abs(x)))


@_reduction("ReduceSumSquare")
def reduce_sum_square(r: _Reduction) -> Operand:
    x = r.numbers()
    return r.result(r.sum(x * x))


@_reduction("ReduceL2")
def reduce_l2(r: _Reduction) -> Operand:
    """Only floats."""
    x = floats(r.build, r.x)
    return r.result(r.sum(x * x).math("sqrt"))


@_reduction("ReduceLogSum")
def reduce_log_sum(r: _Reduction) -> Operand:
    """Only floats."""
    return r.result(r.sum(floats(r.build, r.x)).math("log"))


@_reduction("ReduceLogSumExp")
def reduce_log_sum_exp(r: _Reduction) -> Operand:
    """Only floats."""
    x = floats(r.build, r.x)
    peak = x.reduce("max", r.axes).clip(-_LARGEST_FLOAT, _LARGEST_FLOAT)
    return r.result(r.sum((x - peak).math("exp")).math("log") + peak)


@converter("ArgMax", _INDEX_ATTRIBUTES)
def argmax(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    return _index(build, attributes, x, is_least=False)


@converter("ArgMin", _INDEX_ATTRIBUTES)
def argmin(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    return _index(build, attributes, x, is_least=True)


def _index(build: Builder, attributes: Attributes, x: Operand, is_least: bool) -> Operand:
    axis = normalize_axis(attributes["axis"], x.ndim)
    r = _Reduction(build, x, [axis], bool(attributes["keepdims"]))
    combiner = "last_argmax" if attributes.get("select_last_index") else "argmax"
    keys = _keys(r.numbers(), dtype_of(x), is_least)
    return r.result(keys.op("reduce", axis=axis, combiner=combiner, element="int64"), "int64")


def _extreme(r: _Reduction, is_least: bool) -> Operand:
    dtype = dtype_of(r.x)
    x = logic.truths(r.build, r.x) if dtype == "bool" else r.numbers()
    return r.result(_keys(_keys(x, dtype, is_least).reduce("max", r.axes), dtype, is_least))


def _keys(x: Numbers, dtype: str, is_least: bool) -> Numbers:
    """Returns what is greatest where `x` is greatest, or least. This is its own inverse."""
    keys = conversions.ordered(x, dtype)
    if not is_least:
        return keys
    return -keys if keys.are_floats else -1 - keys
