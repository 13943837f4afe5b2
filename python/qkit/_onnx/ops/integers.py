"""The ops of dynamic quantization, which take their scales at run time and give plain sums.

A layer on codes needs a constant zero point. For a computed one, the layer takes 0, and then
`sum((x - z) * w)` is `sum(x * w) - z * sum(w)`.
"""

from qkit._importing import casts, indexing, padding, products
from qkit._importing.dims import product
from qkit._importing.refusals import UnsupportedError
from qkit._importing.tensor import Tensor
from qkit._onnx.ops.convolutions import convolve_codes
from qkit._onnx.quant_params import QuantParams
from qkit._onnx.registry import Attributes, converter, microsoft_converter
from qkit._onnx.windows import CONV_ATTRIBUTES, explicit_pads

_EXACT_DEPTH = 2**24 // 255**2  # So many products of bytes have a sum that float32 holds.


@converter("DynamicQuantizeLinear", several_outputs=True)
def dynamic_quantize_linear(attributes: Attributes, x: Tensor, *, outputs: int) -> list[Tensor]:
    """The scale of all zeros is 1, as in ONNX Runtime."""
    values = x.floats()
    high, depth = (_largest(signed).clip(0) for signed in (values, -values))
    spread = high + depth
    scale = spread.if_above(0, spread / 255, 1)
    zero_point = (depth / scale).math("round")
    codes = (values / scale).math("round") + zero_point
    return [casts.holding(codes, "uint8"), scale, casts.holding(zero_point, "uint8")]


@converter("MatMulInteger")
def matmul_integer(attributes: Attributes, a: Tensor, b: Tensor, *zeros: Tensor | None) -> Tensor:
    """Fast if the second factor is a constant matrix. Otherwise, rows have a fixed length."""
    a_zero, b_zero = map(_zero_point, (a, b), (*zeros, None, None))
    if a_zero.ndim == 1 and a.ndim > 1 and a_zero.shape != (1,):  # One for each row.
        a_zero = a_zero.reshape([*a_zero.shape, 1])
    if not (b.is_constant and b_zero.is_constant and b.ndim == 2):
        return _multiply_in_parts(_steps(a, a_zero), _steps(b, b_zero))

    weights = _unit(b, b_zero).weights(b, axis=1)
    fixed = _if_fixed(a_zero)
    sums = products.multiply(_unit(a, fixed).codes(a), weights, element="int32")
    if fixed is not None:
        return sums
    return sums - casts.numbers(a_zero) * _totals(b, b_zero, axes=[0]).reshape([-1])


@microsoft_converter("MatMulIntegerToFloat", "a b a_scale b_scale a_zero? b_zero? bias?")
def matmul_to_float(
    attributes: Attributes,
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """As MatMulInteger."""
    sums = casts.convert(matmul_integer(attributes, a, b, a_zero, b_zero), "float32")
    y = sums * (a_scale.floats() * b_scale.floats())
    return y if bias is None else y + bias.floats()


@microsoft_converter("DynamicQuantizeMatMul", "a b b_scale b_zero? bias?")
def dynamic_quantize_matmul(
    attributes: Attributes, a: Tensor, b: Tensor, b_scale: Tensor, *others: Tensor | None
) -> Tensor:
    """As MatMulInteger."""
    codes, scale, zero_point = dynamic_quantize_linear(attributes, a, outputs=3)
    return matmul_to_float(attributes, codes, b, scale, b_scale, zero_point, *others)


@converter("ConvInteger", CONV_ATTRIBUTES)
def conv_integer(attributes: Attributes, x: Tensor, w: Tensor, *zeros: Tensor | None) -> Tensor:
    """1-D or 2-D, with constant weights."""
    x_zero, w_zero = map(_zero_point, (x, w), (*zeros, None, None))
    if set(x_zero.shape) - {1}:
        raise ValueError(f"its input must have one zero point, but has {list(x_zero.shape)}")
    fixed = _if_fixed(x_zero)
    if fixed is None:  # The padding is to be the true zero point.
        x = padding.pad_with(x, explicit_pads(attributes, x.shape, w.shape[2:]), x_zero)
        attributes = {**attributes, "auto_pad": "VALID", "pads": [0] * (2 * x.ndim - 4)}
    sums = convolve_codes(
        attributes, _unit(x, fixed).codes(x), w, _unit(w, w_zero), element="int32"
    )
    if fixed is not None:
        return sums
    by_filter = w_zero.reshape([-1, *[1] * (w.ndim - 1)])
    totals = _totals(w, by_filter, axes=list(range(1, w.ndim)))
    return sums - casts.numbers(x_zero) * totals.reshape([-1, *[1] * (x.ndim - 2)])


def _largest(x: Tensor) -> Tensor:
    """Of all elements. The rows come first, since threads can share them out."""
    rows = x.reduce("max", [x.ndim - 1] if x.ndim else [])
    return rows.reshape([product(rows.shape)]).reduce("max", [0]).reshape([])


def _unit(codes: Tensor, zero_point: Tensor | None) -> QuantParams:
    return QuantParams(codes.build.constant(1, "float32"), zero_point)


def _zero_point(codes: Tensor, zero_point: Tensor | None) -> Tensor:
    if codes.dtype not in ("int8", "uint8"):
        raise ValueError(f"it takes int8 or uint8, but got {codes.dtype}")
    return _unit(codes, zero_point).zeros(codes.dtype)


def _if_fixed(zero_point: Tensor) -> Tensor | None:
    return zero_point if zero_point.is_constant and set(zero_point.shape) <= {1} else None


def _totals(weights: Tensor, zero_point: Tensor, axes: list[int]) -> Tensor:
    steps = casts.numbers(weights) - casts.numbers(zero_point)
    return steps.to("int64").reduce("sum", axes).to("int32")


def _steps(codes: Tensor, zero_point: Tensor) -> Tensor:
    if (fixed := _if_fixed(zero_point)) is not None:
        return _unit(codes, fixed).dequantize(codes)
    return casts.convert(codes, "float32") - casts.convert(zero_point, "float32")


def _multiply_in_parts(left: Tensor, right: Tensor) -> Tensor:
    """`qkit.batch_matmul` gives floats, so each part of the depth is short enough to be exact."""
    if left.ndim == 0 or right.ndim == 0:
        raise ValueError(f"it cannot multiply {list(left.shape)} by {list(right.shape)}")
    depth, axis = left.shape[-1], max(right.ndim - 2, 0)
    if not isinstance(depth, int) or not isinstance(right.shape[axis], int):
        raise UnsupportedError("a computed second factor, and rows of a symbolic length")
    if depth != right.shape[axis]:
        raise ValueError(f"it cannot multiply {list(left.shape)} by {list(right.shape)}")
    parts = []
    for start in range(0, depth or 1, _EXACT_DEPTH):
        rows = indexing.slice_axis(left, left.ndim - 1, start, start + _EXACT_DEPTH)
        columns = indexing.slice_axis(right, axis, start, start + _EXACT_DEPTH)
        parts.append(products.multiply(rows, columns).to("int32"))
    return sum(parts[1:], parts[0])
