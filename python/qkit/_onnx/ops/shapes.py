"""Constants, and the arithmetic on shapes that exporters put before a Reshape.

All of it runs at import, and adds nothing to the graph, but for a Gather of a table's rows and
a Cast of a comparison.
"""

import dataclasses

import numpy as np

from qkit._importing import choices, lookups
from qkit._importing.builder import Builder
from qkit._importing.fills import Fill, fill
from qkit._importing.operands import (
    INDEX_TYPES,
    Operand,
    Tensor,
    UnsupportedError,
    as_array,
    as_extents,
    as_integers,
    dtype_of,
    normalize_axes,
    normalize_axis,
)
from qkit._onnx.reading import type_name
from qkit._onnx.registry import Attributes, anything, converter

_CONSTANT_TYPES = {
    "value": None,
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
}
_PLAIN_TYPES = ("float32", "float64", "int8", "uint8", *INDEX_TYPES)
_FLOAT8_MODES = {"saturate": anything, "round_mode": anything}  # They concern no other types.


@converter("Constant", dict.fromkeys(_CONSTANT_TYPES, anything))
def constant(build: Builder, attributes: Attributes) -> Operand:
    if len(attributes) != 1:
        raise ValueError(f"it must have one value, but has {len(attributes)}")
    [(name, value)] = attributes.items()
    return np.asarray(value, _CONSTANT_TYPES[name])


@converter("ConstantOfShape", {"value": anything})
def constant_of_shape(build: Builder, attributes: Attributes, shape: Operand) -> Operand | Fill:
    value = attributes.get("value", np.zeros(1, np.float32))
    if value.size != 1:
        raise ValueError(f"it must have one value, but has {value.size}")
    return fill(value.reshape(()), as_extents(shape, "sizes"))


@converter("Expand")
def expand(build: Builder, attributes: Attributes, x: Operand, shape: Operand) -> Operand | Fill:
    return fill(as_array(x, "data"), as_extents(shape, "sizes"))


@converter("Shape", {"start": anything, "end": anything})
def shape(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    return np.array(x.shape[attributes.get("start") : attributes.get("end")], dtype=object)


@converter("Gather", {"axis": anything})
def gather(build: Builder, attributes: Attributes, x: Operand, indices: Operand) -> Operand:
    axis = normalize_axis(attributes["axis"], x.ndim)
    if isinstance(indices, Tensor):
        if axis != 0:
            raise UnsupportedError(f"computed indices along axis {axis}")
        return lookups.look_up(build, x, indices)
    array = as_array(x, "data")
    size = array.shape[axis]
    positions = as_integers(indices, "indices")
    for position in positions:
        if not -size <= position < size:
            raise ValueError(f"index {position} is out of range for size {size}")
    selection = np.array(positions, np.int64).reshape(as_array(indices, "indices").shape)
    return np.asarray(array.take(selection, axis), array.dtype)


@converter("Slice", {"starts": anything, "ends": anything, "axes": anything})
def slice_by_attributes(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    return _slice(x, attributes["starts"], attributes["ends"], attributes.get("axes"))


@converter("Slice", since=10)
def slice_by_inputs(
    build: Builder,
    attributes: Attributes,
    x: Operand,
    starts: Operand,
    ends: Operand,
    axes: Operand | None = None,
    steps: Operand | None = None,
) -> Operand:
    return _slice(
        x,
        as_integers(starts, "starts"),
        as_integers(ends, "ends"),
        None if axes is None else as_integers(axes, "axes"),
        None if steps is None else as_integers(steps, "steps"),
    )


@converter("Cast", {"to": anything, **_FLOAT8_MODES}, broadcasts=True)
def cast(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    return _cast(build, x, type_name(attributes["to"]))


@converter("CastLike", _FLOAT8_MODES)
def cast_like(build: Builder, attributes: Attributes, x: Operand, like: Operand) -> Operand:
    return _cast(build, x, dtype_of(like))


def _cast(build: Builder, x: Operand, target: str) -> Operand:
    source = dtype_of(x)
    if source == target:
        return x
    is_defined = source == "bool" or target.startswith("float")  # For every value.
    if is_defined and target in _PLAIN_TYPES:
        folded = choices.fold(build, lambda array: array.astype(target), x)
        if folded is not None:
            return folded
    is_exact = (source, target) == ("float16", "float32")
    if not is_exact and not (source in INDEX_TYPES and target in INDEX_TYPES):
        raise UnsupportedError(f"a conversion from {source} to {target}")
    if isinstance(x, Tensor):
        return _restated(x, target)
    return x if x.dtype == object else x.astype(target)


def _restated(x: Tensor, dtype: str) -> Tensor:
    """Only a lookup takes cast integers, and refuses any index that narrowing would change."""
    # Widening undoes no narrowing, so int64 keeps the mark of a cast.
    is_as_held = dtype == x.value.dtype != "int64"
    return dataclasses.replace(x, stated_dtype=None if is_as_held else dtype)


def _slice(
    x: Operand,
    starts: list[int],
    ends: list[int],
    axes: list[int] | None,
    steps: list[int] | None = None,
) -> Operand:
    array = as_array(x, "data")
    axes = normalize_axes(axes or list(range(len(starts))), array.ndim)
    steps = steps or [1] * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps):
        raise ValueError("its starts, ends, axes and steps differ in length")
    slices = [slice(None)] * array.ndim
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Going backwards from before the first element, ONNX takes that element and Python none.
        slices[axis] = slice(max(start, -array.shape[axis]), end, step)
    return np.asarray(array[tuple(slices)], array.dtype)
