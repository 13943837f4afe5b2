"""Conversions between element types. They add nothing to the graph, but for a comparison's."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit._importing import choices, constants, symbolic
from qkit._importing.builder import Builder
from qkit._importing.operands import (
    INDEX_TYPES,
    SYMBOLIC_FLOAT,
    Operand,
    Tensor,
    UnsupportedError,
    dtype_of,
    is_symbolic,
)
from qkit._onnx.reading import type_name
from qkit._onnx.registry import Attributes, anything, converter

_PLAIN_TYPES = ("float32", "float64", "int8", "uint8", *INDEX_TYPES)
_NATIVE_TYPES = (*_PLAIN_TYPES, "bool", "float16", "int16", "uint16", "uint32", "uint64")
_FLOAT8_MODES = {"saturate": anything, "round_mode": anything}  # They concern no other types.


@converter("Cast", {"to": anything, **_FLOAT8_MODES}, broadcasts=True)
def cast(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    """On constants and shapes, between NumPy's types; on [a comparison](python.md#binary-models);
    on [a table's indices and float16 rows](python.md#models-with-tables)."""
    return _cast(build, x, type_name(attributes["to"]))


@converter("CastLike", _FLOAT8_MODES)
def cast_like(build: Builder, attributes: Attributes, x: Operand, like: Operand) -> Operand:
    """As Cast."""
    return _cast(build, x, "float32" if dtype_of(like) == SYMBOLIC_FLOAT else dtype_of(like))


def _cast(build: Builder, x: Operand, target: str) -> Operand:
    source = dtype_of(x)
    refusal = UnsupportedError(f"a conversion from {source} to {target}")
    if source == target:
        return x
    if not isinstance(x, Tensor):
        if is_symbolic(x):
            return symbolic.cast(x, target)
        if source not in _NATIVE_TYPES or target not in _NATIVE_TYPES:
            raise refusal
        return _converted(x, np.dtype(target))
    is_defined = source == "bool" or target.startswith("float")  # For every value.
    if is_defined and target in _PLAIN_TYPES:
        folded = choices.fold(build, lambda array: array.astype(target), x)
        if folded is not None:
            return folded
    is_exact = (source, target) == ("float16", "float32")
    if not is_exact and not (source in INDEX_TYPES and target in INDEX_TYPES):
        raise refusal
    return _restated(x, target)


def _converted(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    if array.dtype.kind == "f" and dtype.kind in "iu":
        whole, limits = np.trunc(array.astype(np.float64)), np.iinfo(dtype)
        # ONNX leaves the result open, and hosts differ.
        if not ((whole >= float(limits.min)) & (whole < float(limits.max + 1))).all():
            raise UnsupportedError(f"a value that {dtype} cannot hold")
    return constants.evaluate(lambda values: values.astype(dtype), array)


def _restated(x: Tensor, dtype: str) -> Tensor:
    """Only a lookup takes cast integers, and refuses any index that narrowing would change."""
    # Widening undoes no narrowing, so int64 keeps the mark of a cast.
    is_as_held = dtype == x.value.dtype != "int64"
    return dataclasses.replace(x, stated_dtype=None if is_as_held else dtype)
