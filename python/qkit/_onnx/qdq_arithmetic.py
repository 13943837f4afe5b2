"""QuantizeLinear and DequantizeLinear as plain arithmetic, where no quantized type can say it.

That is so for small floats, for integers of under 8 bits, for scales that are computed or cover
blocks, and for a computed tensor with a scale for each channel.
"""

import numpy as np

from qkit._importing import casts
from qkit._importing.dims import may_be_equal, normalize_axis
from qkit._importing.dtypes import CODE_TYPES, FLOAT_TYPES, SMALL_FLOAT_TYPES, is_integer
from qkit._importing.refusals import UnsupportedError
from qkit._importing.tensor import Tensor
from qkit._onnx.quant_params import QuantParams
from qkit._onnx.registry import Attributes

_BYTE_TYPES = {"int2": "int8", "int4": "int8", "uint2": "uint8", "uint4": "uint8"}


def widened(operand: Tensor) -> Tensor:
    """Returns constant codes of under 8 bits as bytes, which quantized types take."""
    if not operand.is_constant or operand.dtype not in _BYTE_TYPES:
        return operand
    return operand.build.constant(operand.array("codes"), _BYTE_TYPES[operand.dtype])


def has_quantized_type(attributes: Attributes, dtype: str, x: Tensor, params: QuantParams) -> bool:
    is_fixed = all(it.is_constant for it in params if it)
    is_simple = dtype in CODE_TYPES and not attributes.get("block_size")
    return is_fixed and is_simple and (set(params.scale.shape) <= {1} or x.is_constant)


def quantize(attributes: Attributes, dtype: str, x: Tensor, params: QuantParams) -> Tensor:
    _check_types(dtype, params)
    y = casts.convert(x, "float32").floats()
    y /= _spread(attributes, x, params.scale)
    if is_integer(dtype):
        y = y.math("round")
    if params.zero_point is not None:
        zeros = _spread(attributes, x, params.zero_point)
        # An integer code of NaN is the zero point, as for `qkit.quantize`.
        y = (y.if_above(-np.inf, y, 0, inclusive=True) if is_integer(dtype) else y) + zeros
    if is_integer(dtype):
        return casts.holding(y.clip(*casts.limits(dtype)), dtype)
    return casts.convert(y, dtype, bool(attributes.get("saturate", True)))


def dequantize(attributes: Attributes, dtype: str, x: Tensor, params: QuantParams) -> Tensor:
    _check_types(x.dtype, params)
    steps = casts.convert(x, "float32") - _spread(attributes, x, params.zeros(x.dtype))
    return casts.holding(steps * _spread(attributes, x, params.scale), dtype)


def _check_types(dtype: str, params: QuantParams) -> None:
    if dtype not in (*CODE_TYPES, *_BYTE_TYPES, *SMALL_FLOAT_TYPES):
        raise UnsupportedError(f"{dtype} codes")
    if params.scale.dtype not in FLOAT_TYPES:
        raise UnsupportedError(f"{params.scale.dtype} scales")
    params.zeros(dtype)


def _spread(attributes: Attributes, x: Tensor, parameter: Tensor) -> Tensor:
    """Returns scales or zero points as floats that broadcast against `x`."""
    values = casts.convert(parameter, "float32")
    if all(size == 1 for size in values.shape):
        return values.reshape([])
    axis, block = normalize_axis(attributes.get("axis", 1), x.ndim), attributes.get("block_size")
    length = x.shape[axis]
    if not isinstance(length, int):
        raise UnsupportedError("several scales along a symbolic axis")
    wanted = (*x.shape[:axis], -(-length // block), *x.shape[axis + 1 :]) if block else (length,)
    if not may_be_equal(values.shape, wanted):
        shapes = f"{list(wanted)}, but are {list(values.shape)}"
        raise ValueError(f"its scales and zero points must be {shapes}")
    if not block:
        return values.unsqueeze(range(1, x.ndim - axis))
    return values.op("take", axis=axis, indices=[index // block for index in range(length)])
