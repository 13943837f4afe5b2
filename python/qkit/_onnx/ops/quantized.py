"""Ops on codes.

The ops between a DequantizeLinear and a QuantizeLinear are imported as floats, like any others.
A pass turns them into integer ops.
"""

from typing import Any

import numpy as np
from onnx import TensorProto

from qkit._importing import conversions, products, trails
from qkit._importing.builder import Builder
from qkit._importing.operands import (
    Operand,
    Tensor,
    as_array,
    dtype_of,
    is_constant,
    restated,
)
from qkit._importing.weights import round_constant
from qkit._onnx import scaling
from qkit._onnx.meanings import (
    as_activations,
    as_biases,
    as_codes,
    as_weights,
    meaning_of,
    per_tensor,
)
from qkit._onnx.ops.windows import (
    CONV_ATTRIBUTES,
    as_two_dimensional,
    conv_geometry,
    output_channels,
    with_padding,
)
from qkit._onnx.reading import type_name
from qkit._onnx.registry import Attributes, anything, converter, one_of

_FLOAT_OR_DEFAULT = one_of(
    TensorProto.UNDEFINED, TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16
)


@converter(
    "QuantizeLinear",
    {
        "axis": anything,
        "block_size": lambda size: size >= 0,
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
    """Divides in float32. Only [some codes](quantized-models.md) reach integer kernels."""
    if attributes.get("output_dtype"):
        dtype = type_name(attributes["output_dtype"])
    else:
        dtype = "uint8" if zero_point is None else dtype_of(zero_point)
    scale = scaling.widened(scale)
    if not scaling.has_quantized_type(attributes, dtype, x, scale, zero_point):
        return scaling.quantize(build, attributes, dtype, x, scale, zero_point)
    x = conversions.convert(build, x, "float32")
    if not isinstance(x, Tensor):
        return round_constant(
            x, dtype, meaning_of(dtype, scale, zero_point, attributes.get("axis", 1), x.ndim)
        )
    meaning = per_tensor(dtype, scale, zero_point)
    return trails.converted(
        x, lambda it: build.op("quantize", build.floats(it), quantization=meaning)
    )


@converter(
    "DequantizeLinear",
    {"axis": anything, "block_size": lambda size: size >= 0, "output_dtype": _FLOAT_OR_DEFAULT},
)
def dequantize_linear(
    build: Builder,
    attributes: Attributes,
    x: Operand,
    scale: Operand,
    zero_point: Operand | None = None,
) -> Operand:
    """As QuantizeLinear."""
    stated = attributes.get("output_dtype")
    dtype, scale = type_name(stated) if stated else dtype_of(scale), scaling.widened(scale)
    if not isinstance(x, Tensor):
        x, zero_point = (
            scaling.widened(x),
            None if zero_point is None else scaling.widened(zero_point),
        )
    if not scaling.has_quantized_type(attributes, dtype_of(x), x, scale, zero_point):
        return scaling.dequantize(build, attributes, dtype, x, scale, zero_point)

    def convert(codes: Operand) -> Tensor:
        meant = as_codes(build, codes, scale, zero_point, attributes.get("axis", 1))
        return restated(build.op("dequantize", meant), dtype)

    return trails.converted(x, convert) if isinstance(x, Tensor) else convert(x)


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
    meaning = per_tensor(dtype_of(y_zero_point), y_scale, y_zero_point)
    operands = x, x_scale, x_zero_point, w, w_scale, w_zero_point, b
    return convolve_codes(build, attributes, *operands, quantization=meaning)


def convolve_codes(
    build: Builder,
    attributes: Attributes,
    x: Operand,
    x_scale: Operand,
    x_zero_point: Operand | None,
    w: Operand,
    w_scale: Operand,
    w_zero_point: Operand,
    b: Operand | None,
    **result_type: Any,
) -> Tensor:
    meaning = per_tensor(dtype_of(x), x_scale, x_zero_point)
    x, attributes = with_padding(x, attributes, zero=meaning.zero_points[0])
    images = build.codes(x, meaning)
    if x.ndim == 3:
        if w.ndim != 3:
            raise ValueError(f"its weights must have rank 3, but have shape {list(w.shape)}")
        images, w = build.one_row(images), as_array(w, "weights")[:, :, np.newaxis]
    weights = as_weights(build, w, w_scale, w_zero_point, axis=0)
    geometry = conv_geometry(as_two_dimensional(attributes, x.ndim), images, weights)
    bias = as_biases(build, b, output_channels(weights, axis=0))
    result = build.op("conv", images, weights, bias, **result_type, **geometry)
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
    """Only a constant matrix may have a scale for each column."""
    rows = as_activations(build, a, a_scale, a_zero_point)
    if is_constant(b) and b.ndim == 2:
        columns = as_weights(build, b, b_scale, b_zero_point, axis=1)
    else:
        columns = as_activations(build, b, b_scale, b_zero_point)
    meaning = per_tensor(dtype_of(y_zero_point), y_scale, y_zero_point)
    return products.multiply(build, rows, columns, quantization=meaning)
