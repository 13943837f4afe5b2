"""Conversions between element types, and to and from the types that hold them."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from qkit._importing import constants
from qkit._importing.builder import Builder
from qkit._importing.formulas import Numbers, floats
from qkit._importing.operands import (
    FLOAT_TYPES,
    HELD_TYPES,
    INDEX_TYPES,
    NARROW_CODE_TYPES,
    SMALL_FLOAT_TYPES,
    TINY_INTEGER_TYPES,
    Operand,
    Tensor,
    UnsupportedError,
    dtype_of,
    is_integer,
    restated,
)
from qkit._native import Quantization

_WIDE_INTEGERS = ("int32", "uint32", "int64", "uint64")  # Float32 cannot hold them.
_FROM_FLOAT64 = (*FLOAT_TYPES, *SMALL_FLOAT_TYPES)  # What may be rounded by way of float32.


def numbers(build: Builder, x: Operand) -> Numbers:
    """Returns what arithmetic takes: floats, or integers of 32 or 64 bits."""
    dtype = dtype_of(x)
    if not is_integer(dtype):
        return floats(build, x)
    return _plain(build, x).to("int64" if HELD_TYPES[dtype] == "int64" else "int32")


def common_numbers(build: Builder, *operands: Operand) -> tuple[list[Numbers], str]:
    """Returns operands that must share a type, and that type."""
    dtype = constants.common_type(*operands)
    terms = [numbers(build, x) for x in operands]
    return [x.to(dtype) if dtype in INDEX_TYPES else x for x in terms], dtype


def result(x: Numbers, dtype: str) -> Tensor:
    """Undoes `numbers`. Integers wrap, and floats are not rounded."""
    return holding(x.to(dtype) if is_integer(dtype) else x, dtype)


def holding(x: Numbers, dtype: str) -> Tensor:
    """Returns a tensor of a type that has all these values."""
    if dtype in NARROW_CODE_TYPES:
        unit = Quantization(dtype, [1.0], [0], None)
        return x.to("float32").op("quantize", quantization=unit).tensor
    return restated(x.to(HELD_TYPES[dtype]).tensor, dtype)


def ordered(x: Numbers, dtype: str) -> Numbers:
    """Makes a signed comparison right for uint64. This is its own inverse."""
    return x + -(2**63) if dtype == "uint64" else x


def from_input(build: Builder, port: Tensor) -> Tensor:
    dtype = dtype_of(port)
    if dtype in (*NARROW_CODE_TYPES, "float64"):
        return port
    return holding(Numbers(build, port), dtype)


def to_output(build: Builder, x: Operand) -> Tensor:
    tensor = x if isinstance(x, Tensor) else build.tensor(x)
    if tensor.stated_dtype is None:
        return tensor
    return build.op("cast", tensor, element=tensor.stated_dtype)


def convert(build: Builder, x: Operand, target: str, saturates: bool = False) -> Operand:
    """Converts as C does. Only small floats saturate."""
    source = dtype_of(x)
    refusal = UnsupportedError(f"a conversion from {source} to {target}")
    limit = _largest(target) if saturates and target in SMALL_FLOAT_TYPES else None
    if source == target:
        return x
    if source not in HELD_TYPES or target not in HELD_TYPES:
        raise refusal
    if not isinstance(x, Tensor):
        return _convert_array(x, target, limit)

    if x.value.dtype == "float64":
        if target not in _FROM_FLOAT64:
            raise refusal
        values = Numbers(build, x).to("float32")
    elif is_integer(source) and is_integer(target):
        return result(numbers(build, x), target)
    elif source in _WIDE_INTEGERS:
        if target == "float64":
            raise refusal
        values = _plain(build, x).to(source).to("float32")
    else:
        values = _plain(build, x).to("float32")

    if source == "bool" or target in ("float32", "float64"):
        return holding(values, target)
    if target == "uint64":
        return _to_uint64(values)
    if target in TINY_INTEGER_TYPES:
        values = _zero_outside(values, *limits(target))
    return holding((values if limit is None else values.clip(-limit, limit)).to(target), target)


def limits(dtype: str) -> tuple[int, int]:
    """Returns the least and the greatest value of an integer type."""
    info = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    return int(info.min), int(info.max)


def _plain(build: Builder, x: Operand) -> Numbers:
    """Returns the values as they are held, but floats for codes."""
    tensor = build.numbers(x)
    if dtype_of(tensor) in NARROW_CODE_TYPES:
        tensor = build.op("dequantize", tensor)
    return Numbers(build, restated(tensor, tensor.value.dtype))


def _to_uint64(x: Numbers) -> Tensor:
    """`qkit.cast` stops at 2^63."""
    return holding(x.if_above(2.0**63, x - 2.0**64, x, inclusive=True), "uint64")


def _zero_outside(x: Numbers, least: int, greatest: int) -> Numbers:
    """ONNX leaves open what a float out of range gives. This is the choice of its reference."""
    return x.if_above(least - 1, x.if_above(greatest + 1, 0, x, inclusive=True), 0)


def _largest(dtype: str) -> float:
    return float(ml_dtypes.finfo(dtype).max)  # type: ignore[no-untyped-call]


def _convert_array(array: NDArray[Any], target: str, limit: float | None) -> NDArray[Any]:
    def apply(values: NDArray[Any]) -> NDArray[Any]:
        if not constants.known(values):
            values = values.astype(HELD_TYPES[values.dtype.name])
        if limit is not None:
            values = np.clip(values.astype(np.float64), -limit, limit)
        if is_integer(target) and values.dtype.kind == "f":
            values = _whole(values, target)
        return np.asarray(values).astype(target)

    return constants.evaluate(apply, array)


def _whole(values: NDArray[Any], target: str) -> NDArray[Any]:
    whole, (least, greatest) = np.trunc(values.astype(np.float64)), limits(target)
    fits = (whole >= float(least)) & (whole < float(greatest + 1))
    if not fits.all() and target not in TINY_INTEGER_TYPES:
        # ONNX leaves the result open, and hosts differ.
        raise UnsupportedError(f"a value that {target} cannot hold")
    return np.where(fits, whole, 0)
