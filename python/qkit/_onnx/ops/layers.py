"""Matrix products, normalization and softmax."""

import numpy as np

from qkit._importing import idioms
from qkit._importing.builder import Builder
from qkit._importing.extents import product
from qkit._importing.operands import Operand, Tensor, UnsupportedError, is_constant, normalize_axis
from qkit._onnx.ops.windows import output_channels
from qkit._onnx.registry import Attributes, anything, converter, one_of


@converter("MatMul")
def matmul(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    rows, weights = build.floats(a), build.parameters(b, "weights")
    if weights.ndim != 2:
        raise UnsupportedError(f"weights of rank {weights.ndim}")
    if rows.ndim != 1:
        return _multiply(build, rows, weights)
    result = _multiply(build, build.reshape(rows, [1, *rows.shape]), weights)
    return build.reshape(result, result.shape[1:])


@converter("Gemm", {"alpha": anything, "beta": anything, "transA": anything, "transB": anything})
def gemm(
    build: Builder, attributes: Attributes, a: Operand, b: Operand, c: Operand | None = None
) -> Operand:
    rows = _matrix(build, build.floats(a), attributes["transA"])
    weights = _matrix(build, build.parameters(b, "weights"), attributes["transB"])
    alpha, beta = attributes["alpha"], attributes["beta"]
    if c is None or beta == 0:
        return idioms.scale(build, _multiply(build, rows, weights), alpha)
    if alpha == beta == 1 and is_constant(c) and c.shape == weights.shape[1:]:
        # A quantized model's bias must stay an operand, to be part of the integer sum.
        return build.op("matmul", rows, weights, build.floats(c))
    if c.ndim > 2:
        raise ValueError(f"C must broadcast to a matrix, but has shape {list(c.shape)}")
    products = idioms.scale(build, _multiply(build, rows, weights), alpha)
    return build.op("add", products, idioms.scale(build, build.floats(c), beta))


@converter(
    "BatchNormalization",
    {"epsilon": anything, "momentum": anything, "spatial": one_of(1), "training_mode": one_of(0)},
)
def batch_normalization(
    build: Builder, attributes: Attributes, x: Operand, *parameters: Operand
) -> Operand:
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


def _multiply(build: Builder, rows: Tensor, weights: Tensor) -> Tensor:
    no_bias = build.constant(np.zeros(output_channels(weights, axis=1), np.float32))
    return build.op("matmul", rows, weights, no_bias)


def _matrix(build: Builder, tensor: Tensor, transposed: int) -> Tensor:
    if tensor.ndim != 2:
        raise UnsupportedError(f"a factor of rank {tensor.ndim}")
    return build.op("transpose", tensor, permutation=[1, 0]) if transposed else tensor
