"""Convolution, of floats and of codes."""

from typing import Any

import numpy as np

from qkit._importing import idioms
from qkit._importing.builder import Builder
from qkit._importing.operands import Operand, Tensor, UnsupportedError, dtype_of, is_constant
from qkit._onnx.meanings import as_activations, as_biases, as_weights, per_tensor
from qkit._onnx.registry import Attributes, converter
from qkit._onnx.windows import CONV_ATTRIBUTES, as_two_dimensional, window_geometry


@converter("Conv", CONV_ATTRIBUTES)
def conv(
    build: Builder, attributes: Attributes, x: Operand, w: Operand, b: Operand | None = None
) -> Operand:
    """1-D or 2-D, with constant weights and biases."""
    images, count = build.floats(x), _filter_count(x, w)
    weights = build.parameters(_as_filters(build, w), "weights")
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
    images, count = as_activations(build, x, x_scale, x_zero_point), _filter_count(x, w)
    weights = as_weights(build, _as_filters(build, w), w_scale, w_zero_point, axis=0)
    bias = as_biases(build, b, count)
    return _convolve(build, attributes, images, weights, bias, **result_type)


def _as_filters(build: Builder, w: Operand) -> Operand:
    return idioms.one_row(build, w) if w.ndim == 3 else w


def _filter_count(x: Operand, weights: Operand) -> int:
    """Also checks the ranks."""
    if not is_constant(weights):
        raise UnsupportedError("computed weights")
    if (rank := x.ndim) not in (3, 4):
        raise UnsupportedError(f"an input of rank {rank}")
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
        x = build.tensor(idioms.one_row(build, x))
    kernel = list(weights.shape[2:])
    if attributes.get("kernel_shape", kernel) != kernel:
        raise ValueError(f"kernel_shape is {attributes['kernel_shape']}, but the weights' {kernel}")
    geometry = window_geometry(attributes)
    geometry |= {"dilations": attributes.get("dilations", [1, 1]), "groups": attributes["group"]}
    result = build.op("conv", x, weights, bias, **result_type, **geometry)
    return idioms.without_row(build, result) if is_signal else result
