"""Convolution, of floats and of codes."""

from typing import Any

import numpy as np

from qkit._importing.builder import Builder
from qkit._importing.idioms import as_images
from qkit._importing.operands import Operand, Tensor, dtype_of
from qkit._onnx.meanings import as_biases, as_weights, per_tensor
from qkit._onnx.registry import Attributes, converter
from qkit._onnx.windows import CONV_ATTRIBUTES, as_two_dimensional, window_geometry, with_padding


@converter("Conv", CONV_ATTRIBUTES)
def conv(
    build: Builder, attributes: Attributes, x: Operand, w: Operand, b: Operand | None = None
) -> Operand:
    """1-D or 2-D, with constant weights and biases."""
    x, attributes = with_padding(x, attributes)
    images, weights = build.floats(x), build.parameters(w, "weights")
    count = _filter_count(images, weights)
    bias = build.parameters(np.zeros(count, np.float32) if b is None else b, "biases")
    return _convolve(build, attributes, images, weights, bias)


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
    images, weights = build.codes(x, meaning), as_weights(build, w, w_scale, w_zero_point, axis=0)
    bias = as_biases(build, b, _filter_count(images, weights))
    return _convolve(build, attributes, images, weights, bias, **result_type)


def _filter_count(x: Tensor, weights: Tensor) -> int:
    """Also checks the ranks."""
    rank = 3 if x.ndim == 3 else as_images(x).ndim
    if weights.ndim != rank:
        raise ValueError(f"its weights must have rank {rank}, but have shape {list(weights.shape)}")
    count = weights.shape[0]
    assert isinstance(count, int), "weights are constant, so their shape is static"
    return count


def _convolve(
    build: Builder,
    attributes: Attributes,
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    **result_type: Any,
) -> Tensor:
    attributes = as_two_dimensional(attributes, x.ndim)
    is_signal = x.ndim == 3
    if is_signal:
        x, weights = build.one_row(x), build.one_row(weights)
    kernel = list(weights.shape[2:])
    if attributes.get("kernel_shape", kernel) != kernel:
        raise ValueError(f"kernel_shape is {attributes['kernel_shape']}, but the weights' {kernel}")
    geometry = window_geometry(attributes)
    geometry |= {"dilations": attributes.get("dilations", [1, 1]), "groups": attributes["group"]}
    result = build.op("conv", x, weights, bias, **result_type, **geometry)
    return build.signal(result) if is_signal else result
