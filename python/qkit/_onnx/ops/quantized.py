"""Ops on codes.

The ops between a DequantizeLinear and a QuantizeLinear are imported as floats, like any others.
A pass turns them into integer ops.
"""

from onnx import TensorProto

from qkit._importing import casts, products
from qkit._importing.blocks import is_block
from qkit._importing.dims import normalize_axis
from qkit._importing.dtypes import FLOAT_TYPES
from qkit._importing.tensor import Tensor
from qkit._onnx import qdq_arithmetic
from qkit._onnx.ops import blocks
from qkit._onnx.quant_params import QuantParams
from qkit._onnx.reading import type_name
from qkit._onnx.registry import Attributes, anything, converter, one_of

_FLOAT_OR_DEFAULT = one_of(
    TensorProto.UNDEFINED, TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16
)
_SCALES = {"axis": anything, "block_size": lambda size: size >= 0}
_ROUNDING = {"precision": _FLOAT_OR_DEFAULT, "saturate": anything}  # Only small floats saturate.


@converter("QuantizeLinear", _SCALES | _ROUNDING | {"output_dtype": anything})
def quantize_linear(
    attributes: Attributes, x: Tensor, scale: Tensor, zero_point: Tensor | None = None
) -> Tensor:
    """Divides in float32. Only [some codes](quantized-models.md) reach integer kernels."""
    if attributes.get("output_dtype"):
        dtype = type_name(attributes["output_dtype"])
    else:
        dtype = "uint8" if zero_point is None else zero_point.dtype
    params = QuantParams(scale, zero_point)
    if dtype == "int32" or not qdq_arithmetic.has_quantized_type(attributes, dtype, x, params):
        return qdq_arithmetic.quantize(attributes, dtype, x, params)
    x = casts.convert(x, "float32")
    if not x.is_constant:
        return params.quantize(x, dtype)
    # The op that reads these codes gives them its own scales.
    quantization = params.quantization(dtype, attributes.get("axis", 1), x.ndim)
    return x.build.constant(x.op("quantize", quantization=quantization).array("data"))


@converter("DequantizeLinear", _SCALES | {"output_dtype": _FLOAT_OR_DEFAULT})
def dequantize_linear(
    attributes: Attributes, x: Tensor, scale: Tensor, zero_point: Tensor | None = None
) -> Tensor:
    """As QuantizeLinear. A constant matrix in blocks of 16, 32, 64 and so on stays packed."""
    stated = attributes.get("output_dtype")
    dtype = type_name(stated) if stated else scale.dtype
    if _stays_packed(attributes, x, QuantParams(scale, zero_point)):
        axis = normalize_axis(attributes.get("axis", 1), 2)
        matrix = blocks.read_blocks(x, scale, zero_point, attributes["block_size"], axis)
        return matrix.weights(x.build).transpose([axis, 1 - axis]).restated(dtype)
    if x.is_constant:
        x, zero_point = qdq_arithmetic.widened(x), zero_point and qdq_arithmetic.widened(zero_point)
    params = QuantParams(scale, zero_point)
    if not qdq_arithmetic.has_quantized_type(attributes, x.dtype, x, params):
        return qdq_arithmetic.dequantize(attributes, dtype, x, params)
    return params.codes(x, attributes.get("axis", 1)).op("dequantize").restated(dtype)


def _stays_packed(attributes: Attributes, x: Tensor, params: QuantParams) -> bool:
    params.zeros(x.dtype)  # It refuses zero points of another type.
    return (
        is_block(attributes.get("block_size", 0))
        and x.dtype in blocks.SMALL_INTEGER_BITS
        and params.scale.dtype in FLOAT_TYPES
        and all(it.is_constant and it.ndim == 2 and 0 not in it.shape for it in (x, *params) if it)
    )


@converter("QLinearMatMul")
def qlinear_matmul(attributes: Attributes, *operands: Tensor) -> Tensor:
    """Only a constant matrix may have a scale for each column."""
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = operands
    rows = QuantParams(a_scale, a_zero).codes(a)
    columns = QuantParams(b_scale, b_zero).codes(b, axis=1 if b.ndim == 2 else None)
    quantization = QuantParams(y_scale, y_zero).quantization(y_zero.dtype)
    return products.multiply(rows, columns, quantization=quantization)
