"""Conversions between element types, and to and from the types that hold them."""

import ml_dtypes

from qkit._importing.dtypes import (
    FLOAT_TYPES,
    HELD_TYPES,
    NARROW_CODE_TYPES,
    SMALL_FLOAT_TYPES,
    TINY_INTEGER_TYPES,
    is_integer,
)
from qkit._importing.refusals import UnsupportedError
from qkit._importing.tensor import Tensor, common_type
from qkit._native import Quantization

_WIDE_INTEGERS = ("int32", "uint32", "int64", "uint64")  # Float32 cannot hold them.
_FROM_FLOAT64 = (*FLOAT_TYPES, *SMALL_FLOAT_TYPES)  # What may be rounded by way of float32.


def numbers(x: Tensor) -> Tensor:
    """Returns what arithmetic takes: floats, or integers of 32 or 64 bits."""
    if not is_integer(x.dtype):
        return x.floats()
    return _plain(x).to("int64" if HELD_TYPES[x.dtype] == "int64" else "int32")


def common_numbers(*operands: Tensor) -> tuple[list[Tensor], str]:
    """Returns operands that must share a type, and that type."""
    dtype = common_type(*operands)
    return [numbers(x) for x in operands], dtype


def result(x: Tensor, dtype: str) -> Tensor:
    """Undoes `numbers`. Integers wrap, and floats are not rounded."""
    return holding(x.to(dtype) if is_integer(dtype) else x, dtype)


def holding(x: Tensor, dtype: str) -> Tensor:
    """Returns a tensor of a type that has all these values."""
    if dtype in NARROW_CODE_TYPES:
        unit = Quantization(dtype, [1.0], [0], None)
        return x.to("float32").op("quantize", quantization=unit)
    return x.to(HELD_TYPES[dtype]).restated(dtype)


def ordered(x: Tensor, dtype: str) -> Tensor:
    """Makes a signed comparison right for uint64. This is its own inverse."""
    return x + -(2**63) if dtype == "uint64" else x


def from_input(port: Tensor) -> Tensor:
    return port if port.dtype in (*NARROW_CODE_TYPES, "float64") else holding(port, port.dtype)


def to_output(x: Tensor) -> Tensor:
    if x.dtype == x.value.dtype:
        return x
    if x.dtype == "float64" and x.build.has_rounded_float64:
        raise UnsupportedError("float64 data")
    return x.op("cast", element=x.dtype)


def convert(x: Tensor, target: str, saturates: bool = False) -> Tensor:
    """Converts as C does. Only small floats saturate."""
    source = x.dtype
    if source == target:
        return x
    if source not in HELD_TYPES or target not in HELD_TYPES or _needs_float64(x, target):
        raise UnsupportedError(f"a conversion from {source} to {target}")
    if is_integer(source) and is_integer(target):
        return result(numbers(x), target)
    values = _plain(x)
    if "bool" in (source, target):
        return holding(values, target)

    values = (values.to(source) if source in _WIDE_INTEGERS else values).to("float32")
    if target in ("float32", "float64"):
        return holding(values, target)
    if target == "uint64":  # `qkit.cast` stops at 2^63.
        return holding(values.if_above(2.0**63, values - 2.0**64, values, inclusive=True), target)
    if target in TINY_INTEGER_TYPES:
        values = _zero_outside(values, *limits(target))
    if saturates and target in SMALL_FLOAT_TYPES:
        largest = float(ml_dtypes.finfo(target).max)  # type: ignore[no-untyped-call]
        values = values.clip(-largest, largest)
    return holding(values.to(target), target)


def limits(dtype: str) -> tuple[int, int]:
    """Returns the least and the greatest value of an integer type."""
    info = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    return int(info.min), int(info.max)


def _needs_float64(x: Tensor, target: str) -> bool:
    """Tells whether float32, by which a conversion of float64 goes, might spoil it."""
    is_to_integer = x.dtype == "float64" and target not in _FROM_FLOAT64
    if not is_to_integer and not (target == "float64" and x.dtype in _WIDE_INTEGERS):
        return False
    if x.is_constant:
        return any(abs(value) > 2**24 for value in x.array("data").ravel().tolist())
    return x.is_computed


def _plain(x: Tensor) -> Tensor:
    """Returns the values as they are held, but plain numbers for codes."""
    if x.dtype not in NARROW_CODE_TYPES:
        return x.restated(x.value.dtype)
    if x.is_constant:  # A dequantized constant would pass for quantized weights.
        return x.build.constant(x.array("data"), "int32")
    return x.unscaled().op("dequantize")


def _zero_outside(x: Tensor, least: int, greatest: int) -> Tensor:
    """ONNX leaves open what a float out of range gives. This is the choice of its reference."""
    return x.if_above(least - 1, x.if_above(greatest + 1, 0, x, inclusive=True), 0)
