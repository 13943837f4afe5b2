"""Convolution, of floats and of codes."""

from typing import Any

from qkit._importing.images import one_row, without_row
from qkit._importing.refusals import UnsupportedError
from qkit._importing.tensor import Tensor
from qkit._onnx.quant_params import QuantParams, as_biases
from qkit._onnx.registry import Attributes, converter
from qkit._onnx.windows import CONV_ATTRIBUTES, as_two_dimensional, window_geometry


@converter("Conv", CONV_ATTRIBUTES)
def conv(attributes: Attributes, x: Tensor, w: Tensor, b: Tensor | None = None) -> Tensor:
    """1-D or 2-D, with constant weights and biases."""
    images, weights = x.floats(), _as_filters(x, w).floats()
    bias = (b or weights.like(0).broadcast(weights.shape[:1])).parameters("biases")
    return _convolve(attributes, images, weights, bias)


@converter("QLinearConv", CONV_ATTRIBUTES)
def qlinear_conv(attributes: Attributes, *operands: Tensor) -> Tensor:
    """1-D or 2-D, with constant weights and biases."""
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, *bias = operands
    quantization = QuantParams(y_scale, y_zero).quantization(y_zero.dtype)
    images, params = QuantParams(x_scale, x_zero).codes(x), QuantParams(w_scale, w_zero)
    return convolve_codes(attributes, images, w, params, *bias, quantization=quantization)


def convolve_codes(
    attributes: Attributes,
    x: Tensor,
    w: Tensor,
    params: QuantParams,
    b: Tensor | None = None,
    **result_type: Any,
) -> Tensor:
    """`params` are those of the weights."""
    weights = params.weights(_as_filters(x, w), axis=0)
    bias = as_biases(b or x.build.constant(0, "int32"), weights.shape[0])
    return _convolve(attributes, x, weights, bias, **result_type)


def _as_filters(x: Tensor, w: Tensor) -> Tensor:
    if not w.is_constant:
        raise w.unknown("weights")
    if x.ndim not in (3, 4):
        raise UnsupportedError(f"an input of rank {x.ndim}")
    if w.ndim != x.ndim:
        raise ValueError(f"its weights must have rank {x.ndim}, but have shape {list(w.shape)}")
    return one_row(w) if w.ndim == 3 else w


def _convolve(
    attributes: Attributes, x: Tensor, weights: Tensor, bias: Tensor, **result_type: Any
) -> Tensor:
    attributes = as_two_dimensional(attributes, x.ndim)
    kernel = list(weights.shape[2:])
    if attributes.get("kernel_shape", kernel) != kernel:
        raise ValueError(f"kernel_shape is {attributes['kernel_shape']}, but the weights' {kernel}")
    geometry = window_geometry(attributes)
    geometry |= {"dilations": attributes.get("dilations", [1, 1]), "groups": attributes["group"]}
    y = (one_row(x) if x.ndim == 3 else x).op("conv", weights, bias, **result_type, **geometry)
    return without_row(y) if x.ndim == 3 else y
