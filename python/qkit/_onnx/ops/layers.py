"""Matrix products, normalization and softmax."""

from typing import Any

import numpy as np

from qkit._importing import idioms
from qkit._importing.builder import Builder
from qkit._importing.extents import product
from qkit._importing.operands import Operand, Tensor, UnsupportedError, is_constant, normalize_axis
from qkit._onnx.ops.windows import output_channels
from qkit._onnx.registry import Attributes, anything, converter, one_of


@converter("MatMul")
def matmul(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    """The second factor is a constant matrix or vector."""
    rows, weights = build.floats(a), build.parameters(b, "weights")
    if weights.ndim == 1:
        result = multiply_rows(build, rows, build.reshape(weights, [*weights.shape, 1]))
        return build.reshape(result, result.shape[:-1])
    if weights.ndim != 2:
        raise UnsupportedError(f"weights of rank {weights.ndim}")
    return multiply_rows(build, rows, weights)


@converter("Gemm", {"alpha": anything, "beta": anything, "transA": anything, "transB": anything})
def gemm(
    build: Builder, attributes: Attributes, a: Operand, b: Operand, c: Operand | None = None
) -> Operand:
    """The second factor is constant."""
    rows, weights = build.floats(a), build.parameters(b, "weights")
    if weights.ndim != 2:
        raise ValueError(f"B must be a matrix, but has shape {list(weights.shape)}")
    rows = _swapped(build, rows) if attributes["transA"] and rows.ndim > 1 else rows
    weights = _swapped(build, weights) if attributes["transB"] else weights
    alpha, beta = attributes["alpha"], attributes["beta"]
    if c is None or beta == 0:
        return idioms.scale(build, multiply_rows(build, rows, weights), alpha)
    if alpha == beta == 1 and is_constant(c) and c.shape == weights.shape[1:]:
        # A quantized model's bias must stay an operand, to be part of the integer sum.
        return multiply_rows(build, rows, weights, build.floats(c))
    if c.ndim > rows.ndim:
        raise ValueError(f"C must broadcast to the product, but has shape {list(c.shape)}")
    products = idioms.scale(build, multiply_rows(build, rows, weights), alpha)
    return build.op("add", products, idioms.scale(build, build.floats(c), beta))


@converter(
    "BatchNormalization",
    {"epsilon": anything, "momentum": anything, "spatial": one_of(1), "training_mode": one_of(0)},
)
def batch_normalization(
    build: Builder, attributes: Attributes, x: Operand, *parameters: Operand
) -> Operand:
    """Constant parameters, and no training mode."""
    operands = [build.parameters(parameter, "parameters") for parameter in parameters]
    return build.op("batch_norm", build.floats(x), *operands, epsilon=attributes["epsilon"])


@converter("Softmax", {"axis": anything})
def softmax_over_trailing_axes(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    logits = build.floats(x)
    axis = normalize_axis(attributes["axis"], logits.ndim)
    rows = build.reshape(logits, [*logits.shape[:axis], product(logits.shape[axis:])])
    return build.reshape(build.op("softmax", rows, axis=axis), logits.shape)


@converter("Softmax", {"axis": anything}, since=13)
def softmax(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    return build.op("softmax", build.floats(x), axis=normalize_axis(attributes["axis"], x.ndim))


def multiply_rows(
    build: Builder, rows: Tensor, weights: Tensor, bias: Tensor | None = None, **attributes: Any
) -> Tensor:
    """`rows` may be a vector, which `qkit.matmul` does not take."""
    bias = bias or build.constant(np.zeros(output_channels(weights, axis=1), np.float32))
    if rows.ndim != 1:
        return build.op("matmul", rows, weights, bias, **attributes)
    result = build.op("matmul", build.reshape(rows, [1, *rows.shape]), weights, bias, **attributes)
    return build.reshape(result, result.shape[1:])


def _swapped(build: Builder, tensor: Tensor) -> Tensor:
    *leading, rows, columns = range(tensor.ndim)
    return build.op("transpose", tensor, permutation=[*leading, columns, rows])
