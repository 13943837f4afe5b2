"""What a tensor of the source model stands for during the import.

A Tensor is a value of the graph being built. An array is known at import: weights, other
constants, or a rearrangement of those. A shape is an array too, of dtype object if it holds
Symbols. An array enters the graph only when an op uses it, because integers get their scale and
zero point from that op.

The graph computes in few types. A Tensor of another is held in one of those, and states its own:

    float16, bfloat16, the smaller floats   float32, rounded only by a Cast and at an output
    bool                                    float32, as 0 and 1
    float64                                 float32, if that is exact; an input stays as it is
    integers of 2 and 4 bits                int32
    integers of 8 and 16 bits               codes, whose scale and zero point mean nothing
    uint32, uint64                          int64, the latter modulo 2^64
"""

from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from qkit._importing.extents import Extent, Symbol, UnknownFloat
from qkit._native import Value

CODE_TYPES = ("int8", "uint8", "int16", "uint16", "int32")
INDEX_TYPES = ("int32", "int64")
SYMBOLIC_FLOAT = "symbolic float"

FLOAT_TYPES = ("float32", "float16", "bfloat16")  # Those that arithmetic takes.
SMALL_FLOAT_TYPES = (
    *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"),
    "float4_e2m1fn",
)
TINY_INTEGER_TYPES = ("int2", "uint2", "int4", "uint4")
NARROW_CODE_TYPES = ("int8", "uint8", "int16", "uint16")
HELD_TYPES = {
    **dict.fromkeys((*FLOAT_TYPES, *SMALL_FLOAT_TYPES, "float64", "bool"), "float32"),
    **dict.fromkeys((*TINY_INTEGER_TYPES, "int32"), "int32"),
    **{dtype: dtype for dtype in NARROW_CODE_TYPES},
    **dict.fromkeys(("uint32", "int64", "uint64"), "int64"),
}


class UnsupportedError(Exception):
    """A valid node that qkit cannot express. The message completes "Conv with ..."."""


@dataclass(frozen=True)
class Tensor:
    value: Value
    shape: tuple[Extent, ...]
    is_constant: bool  # Whether it depends on no input of the model.
    # The source's type, if the graph holds another.
    stated_dtype: str | None = field(default=None, kw_only=True)

    @property
    def ndim(self) -> int:
        return len(self.shape)


Operand: TypeAlias = Tensor | NDArray[Any]


def restated(tensor: Tensor, dtype: str) -> Tensor:
    """Gives a type to a tensor that is held as that type is."""
    if dtype == dtype_of(tensor):
        return tensor
    return replace(tensor, stated_dtype=None if dtype == tensor.value.dtype else dtype)


def is_integer(dtype: str) -> bool:
    return HELD_TYPES.get(dtype, "float32") != "float32"


def dtype_of(operand: Operand) -> str:
    if isinstance(operand, Tensor):
        return operand.stated_dtype or operand.value.dtype
    if operand.dtype != object:
        return operand.dtype.name
    return SYMBOLIC_FLOAT if any(isinstance(x, UnknownFloat) for x in operand.flat) else "int64"


def is_symbolic(operand: Operand) -> bool:
    return not isinstance(operand, Tensor) and operand.dtype == object


def is_constant(operand: Operand) -> bool:
    return not isinstance(operand, Tensor) or operand.is_constant


def as_array(operand: Operand, role: str) -> NDArray[Any]:
    if isinstance(operand, Tensor):
        raise UnsupportedError(f"computed {role}")
    return operand


def as_extents(operand: Operand, role: str) -> list[Extent]:
    array = as_array(operand, role)
    if dtype_of(array) not in INDEX_TYPES:
        raise ValueError(f"its {role} must be int32 or int64, but got {dtype_of(array)}")
    return list(np.ravel(array).tolist())


def as_integers(operand: Operand, role: str) -> list[int]:
    extents = as_extents(operand, role)
    integers = [extent for extent in extents if not isinstance(extent, Symbol)]
    if integers != extents:
        raise UnsupportedError(f"symbolic {role}")
    return integers


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def normalize_axes(axes: list[int], rank: int) -> list[int]:
    normalized = [normalize_axis(axis, rank) for axis in axes]
    if len(set(normalized)) != len(axes):
        raise ValueError(f"{axes} names an axis twice")
    return normalized
