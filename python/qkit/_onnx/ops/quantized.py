"""Ops on codes.

The ops between a DequantizeLinear and a QuantizeLinear are imported as floats, like any others.
A pass turns them into integer ops.
"""

from onnx import TensorProto

from qkit._importing import conversions, products, trails
from qkit._importing.builder import Builder
from qkit._importing.operands import Operand, Tensor, dtype_of, is_constant, restated
from qkit._importing.weights import round_constant
from qkit._onnx import scaling
from qkit._onnx.meanings import as_activations, as_codes, as_weights, meaning_of, per_tensor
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
