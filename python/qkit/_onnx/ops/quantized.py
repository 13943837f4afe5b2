"""Ops on codes.

The ops between a DequantizeLinear and a QuantizeLinear are imported as floats, like any others.
A pass turns them into integer ops.
"""

import numpy as np
from onnx import TensorProto

from qkit._importing.builder import Builder
from qkit._importing.operands import (
    Operand,
    Tensor,
    UnsupportedError,
    as_array,
    dtype_of,
    normalize_axis,
)
from qkit._native import Quantization
from qkit._onnx.meanings import (
    ChannelCodes,
    as_activations,
    as_biases,
    as_codes,
    as_weights,
    parameters,
    per_tensor,
)
from qkit._onnx.ops.layers import multiply_rows
from qkit._onnx.ops.windows import (
    CONV_ATTRIBUTES,
    as_two_dimensional,
    conv_geometry,
    output_channels,
)
from qkit._onnx.reading import type_name
from qkit._onnx.registry import Attributes, anything, converter, one_of

_FLOAT_OR_DEFAULT = one_of(TensorProto.UNDEFINED, TensorProto.FLOAT)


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
    """To 8 or 16 bits. A computed tensor has one scale; a constant may have one per channel."""
    if attributes.get("output_dtype"):
        dtype = type_name(attributes["output_dtype"])
    else:
        dtype = "uint8" if zero_point is None else dtype_of(zero_point)
    scales, zero_points = parameters(dtype, scale, zero_point)
    if isinstance(x, Tensor) or len(scales) == 1:
        quantization = per_tensor(dtype, scale, zero_point)
        return build.op("quantize", build.floats(x), quantization=quantization)
    meaning = scales, zero_points, normalize_axis(attributes.get("axis", 1), x.ndim)
    codes = build.op("quantize", build.floats(x), quantization=Quantization(dtype, *meaning))
    return ChannelCodes(codes.value, codes.shape, codes.is_constant, meaning)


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
    """A computed tensor has one scale; a constant may have one per channel."""
    return build.op("dequantize", as_codes(build, x, scale, zero_point, attributes.get("axis", 1)))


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
    """1-D or 2-D, with constant weights and biases."""
    images = as_activations(build, x, x_scale, x_zero_point)
    if x.ndim == 3:
        if w.ndim != 3:
            raise ValueError(f"its weights must have rank 3, but have shape {list(w.shape)}")
        images, w = build.one_row(images), as_array(w, "weights")[:, :, np.newaxis]
    weights = as_weights(build, w, w_scale, w_zero_point, axis=0)
    geometry = conv_geometry(as_two_dimensional(attributes, x.ndim), images, weights)
    bias = as_biases(build, b, output_channels(weights, axis=0))
    meaning = per_tensor(dtype_of(y_zero_point), y_scale, y_zero_point)
    result = build.op("conv", images, weights, bias, quantization=meaning, **geometry)
    return build.signal(result) if x.ndim == 3 else result


@converter("QLinearMatMul")
def qlinear_matmul(
    build: Builder,
    attributes: Attributes,
    a: Operand,
    a_scale: Operand,
    a_zero_point: Operand,
    b: Operand,
    b_scale: Operand,
    b_zero_point: Operand,
    y_scale: Operand,
    y_zero_point: Operand,
) -> Operand:
    """The second factor is a constant matrix."""
    rows = as_activations(build, a, a_scale, a_zero_point)
    weights = as_weights(build, b, b_scale, b_zero_point, axis=-1)
    if weights.ndim != 2:
        raise UnsupportedError(f"weights of rank {weights.ndim}")
    bias = as_biases(build, None, output_channels(weights, axis=1))
    meaning = per_tensor(dtype_of(y_zero_point), y_scale, y_zero_point)
    return multiply_rows(build, rows, weights, bias, quantization=meaning)
