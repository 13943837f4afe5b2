"""QuantizeLinear and DequantizeLinear as plain arithmetic, where no quantized type can say it.

That is so for small floats, for integers of under 8 bits, for scales that are computed or cover
blocks, and for a computed tensor with a scale for each channel.
"""

import numpy as np

from qkit._importing import constants, conversions, idioms, lookups
from qkit._importing.builder import Builder
from qkit._importing.formulas import floats
from qkit._importing.operands import (
    CODE_TYPES,
    FLOAT_TYPES,
    SMALL_FLOAT_TYPES,
    Operand,
    Tensor,
    UnsupportedError,
    dtype_of,
    is_integer,
    normalize_axis,
)
from qkit._onnx.meanings import zero_point_of
from qkit._onnx.registry import Attributes

_BYTE_TYPES = {"int2": "int8", "int4": "int8", "uint2": "uint8", "uint4": "uint8"}


def widened(operand: Operand) -> Operand:
    """Returns a constant in a type that quantized types take, if one holds it exactly."""
    if isinstance(operand, Tensor):
        return operand
    dtype = dtype_of(operand)
    return operand.astype(
        "float32" if dtype in FLOAT_TYPES else _BYTE_TYPES.get(dtype, operand.dtype), copy=False
    )


def has_quantized_type(
    attributes: Attributes, dtype: str, x: Operand, scale: Operand, zero_point: Operand | None
) -> bool:
    if dtype not in CODE_TYPES or attributes.get("block_size") or isinstance(scale, Tensor):
        return False
    return not isinstance(zero_point, Tensor) and (scale.size == 1 or not isinstance(x, Tensor))


def quantize(
    build: Builder,
    attributes: Attributes,
    dtype: str,
    x: Operand,
    scale: Operand,
    zero_point: Operand | None,
) -> Operand:
    _check_types(dtype, scale, zero_point)
    y = floats(build, conversions.convert(build, x, "float32"))
    y /= floats(build, _spread(build, attributes, x, scale))
    if is_integer(dtype):
        y = y.math("round")
    if zero_point is not None:
        zeros = floats(build, _spread(build, attributes, x, zero_point))
        # An integer code of NaN is the zero point, as for `qkit.quantize`.
        y = (y.if_above(-np.inf, y, 0, inclusive=True) if is_integer(dtype) else y) + zeros
    if is_integer(dtype):
        return conversions.holding(y.clip(*conversions.limits(dtype)), dtype)
    return conversions.convert(build, y.tensor, dtype, bool(attributes.get("saturate", True)))


def dequantize(
    build: Builder,
    attributes: Attributes,
    dtype: str,
    x: Operand,
    scale: Operand,
    zero_point: Operand | None,
) -> Operand:
    _check_types(dtype_of(x), scale, zero_point)
    codes = conversions.convert(build, x, "float32")
    scales = _spread(build, attributes, x, scale)
    zeros = np.zeros((), "f") if zero_point is None else _spread(build, attributes, x, zero_point)
    if arrays := constants.known(codes, scales, zeros):
        return constants.evaluate(lambda q, s, z: ((q - z) * s).astype(dtype), *arrays)
    steps = floats(build, codes) - floats(build, zeros)
    return conversions.holding(steps * floats(build, scales), dtype)


def _check_types(dtype: str, scale: Operand, zero_point: Operand | None) -> None:
    if dtype not in (*CODE_TYPES, *_BYTE_TYPES, *SMALL_FLOAT_TYPES):
        raise UnsupportedError(f"{dtype} codes")
    if dtype_of(scale) not in FLOAT_TYPES:
        raise UnsupportedError(f"{dtype_of(scale)} scales")
    zero_point_of(dtype, zero_point)


def _spread(build: Builder, attributes: Attributes, x: Operand, parameter: Operand) -> Operand:
    """Returns scales or zero points as floats that broadcast against `x`."""
    values = conversions.convert(build, parameter, "float32")
    if all(size == 1 for size in values.shape):
        return idioms.reshape(build, values, [])
    axis, block = normalize_axis(attributes.get("axis", 1), x.ndim), attributes.get("block_size")
    length = x.shape[axis]
    if not isinstance(length, int):
        raise UnsupportedError("several scales along a symbolic axis")
    wanted = (*x.shape[:axis], -(-length // block), *x.shape[axis + 1 :]) if block else (length,)
    if not lookups.may_be_equal(values.shape, wanted):
        raise ValueError(
            f"its scales and zero points must be {list(wanted)}, but are {list(values.shape)}"
        )
    if not block:
        return idioms.reshape(build, values, [length, *[1] * (x.ndim - 1 - axis)])
    blocks = np.arange(length) // block
    if isinstance(values, Tensor):
        return build.op("take", values, axis=axis, indices=blocks.tolist())
    return np.asarray(values.take(blocks, axis))
