"""Matrix products, normalization and softmax."""

from qkit._importing import idioms, products
from qkit._importing.builder import Builder
from qkit._importing.extents import product
from qkit._importing.operands import Operand, is_constant, normalize_axis
from qkit._onnx.registry import Attributes, anything, converter, one_of


@converter("MatMul")
def matmul(build: Builder, attributes: Attributes, a: Operand, b: Operand) -> Operand:
    return products.multiply(build, build.floats(a), build.floats(b))


@converter("Gemm", {"alpha": anything, "beta": anything, "transA": anything, "transB": anything})
def gemm(
    build: Builder, attributes: Attributes, a: Operand, b: Operand, c: Operand | None = None
) -> Operand:
    rows, weights = build.floats(a), build.floats(b)
    if weights.ndim != 2:
        raise ValueError(f"B must be a matrix, but has shape {list(weights.shape)}")
    rows = products.swapped(build, rows) if attributes["transA"] and rows.ndim > 1 else rows
    weights = products.swapped(build, weights) if attributes["transB"] else weights
    alpha, beta = attributes["alpha"], attributes["beta"]
    if c is None or beta == 0:
        return idioms.scale(build, products.multiply(build, rows, weights), alpha)
    if (
        alpha == beta == 1
        and weights.is_constant
        and is_constant(c)
        and c.shape == weights.shape[1:]
    ):
        # A quantized model's bias must stay an operand, to be part of the integer sum.
        return products.multiply(build, rows, weights, build.floats(c))
    if c.ndim > rows.ndim:
        raise ValueError(f"C must broadcast to the product, but has shape {list(c.shape)}")
    scaled = idioms.scale(build, products.multiply(build, rows, weights), alpha)
    return build.op("add", scaled, idioms.scale(build, build.floats(c), beta))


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
