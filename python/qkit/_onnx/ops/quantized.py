"""Ops on codes.

The ops between a DequantizeLinear and a QuantizeLinear are imported as floats, like any others.
A pass turns them into integer ops.
"""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from qkit._importing.builder import Builder
from qkit._importing.operands import (
    CODE_TYPES,
    Operand,
    Tensor,
    UnsupportedError,
    as_array,
    dtype_of,
    normalize_axis,
)
from qkit._native import Quantization
from qkit._onnx.ops.windows import CONV_ATTRIBUTES, conv_geometry, output_channels
from qkit._onnx.reading import type_name
from qkit._onnx.registry import Attributes, anything, converter, one_of

_FLOAT_OR_DEFAULT = one_of(TensorProto.UNDEFINED, TensorProto.FLOAT)


@dataclass(frozen=True)
class _ChannelCodes(Tensor):
    """A constant that was quantized per axis. Unlike other codes, it cannot take a new meaning."""

    meaning: tuple[list[float], list[int], int]  # Scales, zero points and axis.


@converter(
    "QuantizeLinear",
    {
        "axis": anything,
        "block_size": one_of(0),
        "output_dtype": anything,
        "precision": _FLOAT_OR_DEFAULT,
        "saturate": anything,  # Concerns only the 8-bit float types.
    },
)
def quantize_linear(
    build: Builder,
    attributes: Attributes,
    x: Operand,
    scale: Operand,
    zero_point: Operand | None = None,
) -> Operand:
    if attributes.get("output_dtype"):
        dtype = type_name(attributes["output_dtype"])
    else:
        dtype = "uint8" if zero_point is None else dtype_of(zero_point)
    scales, zero_points = _parameters(dtype, scale, zero_point)
    if isinstance(x, Tensor) or len(scales) == 1:
        quantization = _per_tensor(dtype, scale, zero_point)
        return build.op("quantize", build.floats(x), quantization=quantization)
    meaning = scales, zero_points, normalize_axis(attributes.get("axis", 1), x.ndim)
    codes = build.op("quantize", build.floats(x), quantization=Quantization(dtype, *meaning))
    return _ChannelCodes(codes.value, codes.shape, codes.is_constant, meaning)


@converter(
    "DequantizeLinear",
    {"axis": anything, "block_size": one_of(0), "output_dtype": _FLOAT_OR_DEFAULT},
)
def dequantize_linear(
    build: Builder,
    attributes: Attributes,
    x: Operand,
    scale: Operand,
    zero_point: Operand | None = None,
) -> Operand:
    return build.op("dequantize", _codes(build, x, scale, zero_point, attributes.get("axis", 1)))


@converter("QLinearConv", CONV_ATTRIBUTES)
def qlinear_conv(
    build: Builder,
    attributes: Attributes,
    x: Operand,
    x_scale: Operand,
    x_zero_point: Operand,
    w: Operand,
    w_scale: Operand,
    w_zero_point: Operand,
    y_scale: Operand,
    y_zero_point: Operand,
    b: Operand | None = None,
) -> Operand:
    images = build.codes(x, _per_tensor(dtype_of(x), x_scale, x_zero_point))
    weights = _codes(build, w, w_scale, w_zero_point, axis=0)
    if not weights.is_constant:
        raise UnsupportedError("computed weights")
    geometry = conv_geometry(attributes, images, weights)
    if b is None:
        b = np.zeros(output_channels(weights, axis=0), np.int32)
    if dtype_of(b) != "int32":
        raise ValueError(f"its biases must be int32, but are {dtype_of(b)}")
    bias = build.constant(as_array(b, "biases"))
    result = _per_tensor(dtype_of(y_zero_point), y_scale, y_zero_point)
    return build.op("conv", images, weights, bias, quantization=result, **geometry)


def _codes(
    build: Builder, x: Operand, scale: Operand, zero_point: Operand | None, axis: int
) -> Tensor:
    """Gives integers their meaning. Only a constant may have a scale for each index of `axis`."""
    dtype = dtype_of(x)
    scales, zero_points = _parameters(dtype, scale, zero_point)
    if isinstance(x, _ChannelCodes):
        if x.meaning != (scales, zero_points, normalize_axis(axis, x.ndim)):
            raise UnsupportedError("other scales for each channel than made its codes")
        return x
    if isinstance(x, Tensor) or len(scales) == 1:
        return build.codes(x, _per_tensor(dtype, scale, zero_point))
    return build.codes(x, Quantization(dtype, scales, zero_points, normalize_axis(axis, x.ndim)))


def _per_tensor(dtype: str, scale: Operand, zero_point: Operand | None) -> Quantization:
    scales, zero_points = _parameters(dtype, scale, zero_point)
    if len(scales) != 1:
        raise UnsupportedError("a scale for each channel of a computed tensor")
    return Quantization(dtype, scales, zero_points, None)


def _parameters(
    dtype: str, scale: Operand, zero_point: Operand | None
) -> tuple[list[float], list[int]]:
    """Returns as many scales as zero points."""
    if dtype not in CODE_TYPES:
        raise UnsupportedError(f"{dtype} codes")
    if dtype_of(scale) != "float32":
        raise UnsupportedError(f"{dtype_of(scale)} scales")
    if zero_point is None:
        zero_point = np.zeros((), dtype)
    if dtype_of(zero_point) != dtype:
        raise ValueError(f"a zero point must be {dtype} like its codes, not {dtype_of(zero_point)}")

    scales = as_array(scale, "scales").ravel().tolist()
    zero_points = as_array(zero_point, "zero points").ravel().tolist()
    if len(scales) == 1:
        scales *= len(zero_points)
    if len(zero_points) == 1:
        zero_points *= len(scales)
    if not 0 < len(scales) == len(zero_points):
        raise ValueError(f"it has {len(scales)} scales and {len(zero_points)} zero points")
    return scales, zero_points
