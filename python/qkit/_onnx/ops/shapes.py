"""Constants, shapes, and tensors that are made from a shape."""

import math

import numpy as np
from onnx import TensorProto

from qkit._importing import constants, conversions, selections, sizes
from qkit._importing.builder import Builder
from qkit._importing.extents import covers, product
from qkit._importing.fills import Fill, fill
from qkit._importing.operands import (
    Operand,
    Tensor,
    UnsupportedError,
    as_extents,
    as_integers,
    dtype_of,
    is_symbolic,
)
from qkit._onnx.registry import Attributes, anything, converter, one_of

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
    """A symbolic size is that of some tensor, or a product of such sizes."""
    value = attributes.get("value", np.zeros(1, np.float32))
    if value.size != 1:
        raise ValueError(f"it must have one value, but has {value.size}")
    return fill(build, value.reshape(()), as_extents(shape, "sizes"))


@converter("Expand")
def expand(build: Builder, attributes: Attributes, x: Operand, shape: Operand) -> Operand | Fill:
    """As ConstantOfShape."""
    wanted = as_extents(shape, "sizes")
    return x if covers(x.shape, wanted) else fill(build, x, wanted)


@converter("Shape", {"start": anything, "end": anything})
def shape(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    _note_reading(build, x)
    return np.array(x.shape[attributes.get("start") : attributes.get("end")], dtype=object)


@converter("Size")
def element_count(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    _note_reading(build, x)
    return np.array(product(x.shape), dtype=object)


@converter("Range", {"stash_type": one_of(TensorProto.FLOAT)})
def arange(
    build: Builder, attributes: Attributes, start: Operand, limit: Operand, delta: Operand
) -> Operand:
    """Between constants, or in integers from 0 or more up to a symbolic size."""
    if is_symbolic(limit):
        return _up_to_size(build, start, limit, delta)
    constants.check_same_type(start, limit, delta)
    if dtype_of(start) in ("float16", "bfloat16"):
        wide = (conversions.convert(build, x, "float32") for x in (start, limit, delta))
        return conversions.convert(build, arange(build, attributes, *wide), dtype_of(start))
    arrays = [constants.as_numbers(x) for x in (start, limit, delta)]
    dtype = np.result_type(*arrays)
    first, end, step = (array.item() for array in arrays)
    if step == 0 or not math.isfinite((end - first) / step):
        raise ValueError(f"cannot count from {first} to {end} by {step}")
    count = math.ceil((end - first) / step) if dtype.kind == "f" else -((first - end) // step)
    constants.check_size([count])
    return np.asarray(dtype.type(first) + np.arange(max(count, 0)).astype(dtype) * dtype.type(step))


def _note_reading(build: Builder, x: Operand) -> None:
    if isinstance(x, Tensor):
        sizes.note(build, x)
        build.batch.shapes_are_read = True


def _up_to_size(build: Builder, start: Operand, limit: Operand, delta: Operand) -> Operand:
    if dtype_of(limit) != "int64":
        raise UnsupportedError("a symbolic size as a float")
    [first], [end], [step] = (
        as_integers(start, "starts"),
        as_extents(limit, "limit"),
        as_integers(delta, "steps"),
    )
    if first < 0 or step < 0:
        raise UnsupportedError("a symbolic limit, and a negative start or step")
    numbers = selections.slice_axis(build, sizes.count(build, end), 0, first, selections.END, step)
    if dtype_of(start) == "int64":
        return numbers
    return build.op("cast", build.tensor(numbers), element=dtype_of(start))
