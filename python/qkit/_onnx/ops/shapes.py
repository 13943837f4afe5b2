"""Constants, and the arithmetic on shapes that exporters put before a Reshape.

All of it runs at import, and adds nothing to the graph, but for a Gather of a table's rows.
"""

import math

import numpy as np

from qkit._importing import constants, lookups
from qkit._importing.builder import Builder
from qkit._importing.extents import covers, product
from qkit._importing.fills import Fill, fill
from qkit._importing.operands import (
    Operand,
    Tensor,
    UnsupportedError,
    as_array,
    as_extents,
    as_integers,
    normalize_axes,
    normalize_axis,
)
from qkit._onnx.registry import Attributes, anything, converter

_CONSTANT_TYPES = {
    "value": None,
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
}


@converter("Constant", dict.fromkeys(_CONSTANT_TYPES, anything))
def constant(build: Builder, attributes: Attributes) -> Operand:
    """Not strings or sparse tensors."""
    if len(attributes) != 1:
        raise ValueError(f"it must have one value, but has {len(attributes)}")
    [(name, value)] = attributes.items()
    return np.asarray(value, _CONSTANT_TYPES[name])


@converter("ConstantOfShape", {"value": anything})
def constant_of_shape(build: Builder, attributes: Attributes, shape: Operand) -> Operand | Fill:
    """In a symbolic shape, only one value, for an op whose other operand has that shape."""
    value = attributes.get("value", np.zeros(1, np.float32))
    if value.size != 1:
        raise ValueError(f"it must have one value, but has {value.size}")
    return fill(value.reshape(()), as_extents(shape, "sizes"))


@converter("Expand")
def expand(build: Builder, attributes: Attributes, x: Operand, shape: Operand) -> Operand | Fill:
    """On constants, as ConstantOfShape. A computed tensor must have the shape already."""
    sizes = as_extents(shape, "sizes")
    if isinstance(x, Tensor) and covers(x.shape, sizes):
        return x
    return fill(as_array(x, "data"), sizes)


@converter("Shape", {"start": anything, "end": anything})
def shape(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    return np.array(x.shape[attributes.get("start") : attributes.get("end")], dtype=object)


@converter("Size")
def element_count(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    return np.array(product(x.shape), dtype=object)


@converter("Gather", {"axis": anything})
def gather(build: Builder, attributes: Attributes, x: Operand, indices: Operand) -> Operand:
    """On constants and shapes, or of [a table's rows](python.md#models-with-tables)."""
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
    """Only on constants and shapes."""
    return _slice(
        x,
        as_integers(starts, "starts"),
        as_integers(ends, "ends"),
        None if axes is None else as_integers(axes, "axes"),
        None if steps is None else as_integers(steps, "steps"),
    )


@converter(
    "Split", {"axis": anything, "num_outputs": anything, "split": anything}, several_outputs=True
)
def split(
    build: Builder,
    attributes: Attributes,
    x: Operand,
    sizes: Operand | None = None,
    *,
    outputs: int,
) -> list[Operand]:
    """Only on constants and shapes."""
    array, axis = as_array(x, "data"), normalize_axis(attributes["axis"], x.ndim)
    size = array.shape[axis]
    lengths = attributes.get("split") if sizes is None else as_integers(sizes, "sizes")
    if lengths is None and "num_outputs" in attributes:
        longest = -(-size // outputs)
        lengths = [longest] * (outputs - 1) + [size - longest * (outputs - 1)]
    elif lengths is None:
        lengths = [size // outputs] * outputs
    if attributes.get("num_outputs", outputs) != outputs or len(lengths) != outputs:
        raise ValueError(f"it has {outputs} outputs, but asks for another number")
    if sum(lengths) != size or min(lengths) < 0:
        raise ValueError(f"cannot split a size of {size} into {lengths}")
    return list(np.split(array, np.cumsum(lengths[:-1], dtype=np.int64), axis))


@converter("Tile")
def tile(build: Builder, attributes: Attributes, x: Operand, repeats: Operand) -> Operand:
    """Only on constants and shapes, a fixed number of times."""
    array, counts = as_array(x, "data"), as_integers(repeats, "repeats")
    if len(counts) != array.ndim or min(counts, default=0) < 0:
        raise ValueError(f"cannot repeat {list(array.shape)} by {counts}")
    shape = [size * count for size, count in zip(array.shape, counts, strict=True)]
    constants.check_size([max(size, 1) for size in shape])
    return np.tile(array, counts)


@converter("Range", {"stash_type": anything})  # That concerns only 16-bit floats.
def arange(
    build: Builder, attributes: Attributes, start: Operand, limit: Operand, delta: Operand
) -> Operand:
    """Only between constants, of 32 or 64 bits."""
    arrays = [constants.as_numbers(x) for x in (start, limit, delta)]
    constants.check_same_type(*arrays)
    dtype = np.result_type(*arrays)
    if dtype.itemsize < 4:
        raise UnsupportedError(f"{dtype} data")
    first, end, step = (array.item() for array in arrays)
    if step == 0 or not math.isfinite((end - first) / step):
        raise ValueError(f"cannot count from {first} to {end} by {step}")
    count = math.ceil((end - first) / step) if dtype.kind == "f" else -((first - end) // step)
    constants.check_size([count])
    return np.asarray(dtype.type(first) + np.arange(max(count, 0)).astype(dtype) * dtype.type(step))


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
