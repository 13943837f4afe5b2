"""Matrix products, normalization and softmax."""

from qkit._importing import products
from qkit._importing.dims import normalize_axis, product
from qkit._importing.tensor import Tensor
from qkit._onnx.registry import Attributes, anything, converter, one_of


@converter("MatMul")
def matmul(attributes: Attributes, a: Tensor, b: Tensor) -> Tensor:
    return products.multiply(a.floats(), b.floats())


@converter("Gemm", {"alpha": anything, "beta": anything, "transA": anything, "transB": anything})
def gemm(attributes: Attributes, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
    rows, weights = a.floats(), b.floats()
    if weights.ndim != 2:
        raise ValueError(f"B must be a matrix, but has shape {list(weights.shape)}")
    rows = products.swapped(rows) if attributes["transA"] and rows.ndim > 1 else rows
    weights = products.swapped(weights) if attributes["transB"] else weights
    alpha, beta = attributes["alpha"], attributes["beta"]
    is_bias = c is not None and c.is_constant and c.shape == weights.shape[1:]
    if c is not None and alpha == beta == 1 and is_bias and weights.is_constant:
        # A quantized model's bias must stay an operand, to be part of the integer sum.
        return products.multiply(rows, weights, c.floats())
    y = products.multiply(rows, weights).floats() * float(alpha)
    if c is None or beta == 0:
        return y
    if c.ndim > rows.ndim:
        raise ValueError(f"C must broadcast to the product, but has shape {list(c.shape)}")
    return y + c.floats() * float(beta)


@converter(
    "BatchNormalization",
    {"epsilon": anything, "momentum": anything, "spatial": one_of(1), "training_mode": one_of(0)},
)
def batch_normalization(attributes: Attributes, x: Tensor, *parameters: Tensor) -> Tensor:
    """Constant parameters, and no training mode."""
    operands = [parameter.parameters("parameters") for parameter in parameters]
    return x.floats().op("batch_norm", *operands, epsilon=attributes["epsilon"])


@converter("Softmax", {"axis": anything})
def softmax_over_trailing_axes(attributes: Attributes, x: Tensor) -> Tensor:
    axis = normalize_axis(attributes["axis"], x.ndim)
    rows = x.floats().reshape([*x.shape[:axis], product(x.shape[axis:])])
    return rows.op("softmax", axis=axis).reshape(x.shape)


@converter("Softmax", {"axis": anything}, since=13)
def softmax(attributes: Attributes, x: Tensor) -> Tensor:
    return x.floats().op("softmax", axis=normalize_axis(attributes["axis"], x.ndim))
