"""The ops of dynamic quantization, which take their scales at run time and give plain sums.

A layer on codes needs a constant zero point. For a computed one, the layer takes 0, and then
`sum((x - z) * w)` is `sum(x * w) - z * sum(w)`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit._importing import conversions, idioms, padding, products, selections
from qkit._importing.builder import Builder
from qkit._importing.extents import product
from qkit._importing.formulas import Numbers, floats
from qkit._importing.operands import Operand, Tensor, UnsupportedError, as_array, dtype_of
from qkit._onnx.meanings import as_activations, as_weights, zero_point_of
from qkit._onnx.ops.convolutions import convolve_codes
from qkit._onnx.registry import Attributes, converter
from qkit._onnx.windows import CONV_ATTRIBUTES, explicit_pads

_ONE = np.ones((), np.float32)
_EXACT_DEPTH = 2**24 // 255**2  # So many products of bytes have a sum that float32 holds.


@converter("DynamicQuantizeLinear", several_outputs=True)
def dynamic_quantize_linear(
    build: Builder, attributes: Attributes, x: Operand, *, outputs: int
) -> list[Operand]:
    """The scale of all zeros is 1, as in ONNX Runtime."""
    values = floats(build, x)
    high, depth = (_largest(signed).clip(0) for signed in (values, -values))
    spread = high + depth
    scale = spread.if_above(0, spread / 255, 1)
    zero_point = (depth / scale).math("round")
    codes = (values / scale).math("round") + zero_point
    return [
        conversions.holding(codes, "uint8"),
        scale.tensor,
        conversions.holding(zero_point, "uint8"),
    ]


@converter("MatMulInteger")
def matmul_integer(
    build: Builder,
    attributes: Attributes,
    a: Operand,
    b: Operand,
    a_zero_point: Operand | None = None,
    b_zero_point: Operand | None = None,
) -> Operand:
    """Fast if the second factor is a constant matrix. Otherwise, rows have a fixed length."""
    a_zero, b_zero = _zero_point(a, a_zero_point), _zero_point(b, b_zero_point)
    if a_zero.ndim == 1 and a.ndim > 1 and a_zero.shape != (1,):  # One for each row.
        a_zero = idioms.reshape(build, a_zero, [*a_zero.shape, 1])
    if isinstance(b, Tensor) or isinstance(b_zero, Tensor) or b.ndim != 2:
        return _multiply_in_parts(_steps(build, a, a_zero), _steps(build, b, b_zero))

    weights = as_weights(build, b, _ONE, b_zero, axis=1)
    fixed = _if_fixed(a_zero)
    sums = products.multiply(build, as_activations(build, a, _ONE, fixed), weights, element="int32")
    if fixed is not None:
        return sums
    return _corrected(build, sums, a_zero, (b.astype(np.int64) - b_zero).sum(axis=0))


@converter("ConvInteger", CONV_ATTRIBUTES)
def conv_integer(
    build: Builder,
    attributes: Attributes,
    x: Operand,
    w: Operand,
    x_zero_point: Operand | None = None,
    w_zero_point: Operand | None = None,
) -> Operand:
    """1-D or 2-D, with constant weights."""
    x_zero, w_zero = _zero_point(x, x_zero_point), _zero_point(w, w_zero_point)
    if set(x_zero.shape) - {1}:
        raise ValueError(f"its input must have one zero point, but has {list(x_zero.shape)}")
    fixed = _if_fixed(x_zero)
    if fixed is None:  # The padding is to be the true zero point.
        x = padding.pad_with(build, x, explicit_pads(attributes, x.shape, w.shape[2:]), x_zero)
        attributes = {**attributes, "auto_pad": "VALID", "pads": [0] * (2 * x.ndim - 4)}
    sums = convolve_codes(build, attributes, x, _ONE, fixed, w, _ONE, w_zero, None, element="int32")
    if fixed is not None:
        return sums
    filters = as_array(w, "weights").astype(np.int64)
    totals = (
        filters.reshape(len(filters), -1) - as_array(w_zero, "zero points").reshape(-1, 1)
    ).sum(axis=1)
    return _corrected(build, sums, x_zero, totals.reshape(-1, *[1] * (x.ndim - 2)))


def _largest(x: Numbers) -> Numbers:
    """Of all elements. The rows come first, since threads can share them out."""
    rows = x.reduce("max", [x.tensor.ndim - 1] if x.tensor.ndim else []).tensor
    flat = Numbers(x.build, x.build.reshape(rows, [product(rows.shape)]))
    return Numbers(x.build, x.build.reshape(flat.reduce("max", [0]).tensor, []))


def _zero_point(codes: Operand, zero_point: Operand | None) -> Operand:
    dtype = dtype_of(codes)
    if dtype not in ("int8", "uint8"):
        raise ValueError(f"it takes int8 or uint8, but got {dtype}")
    return zero_point_of(dtype, zero_point)


def _if_fixed(zero_point: Operand) -> Operand | None:
    return None if isinstance(zero_point, Tensor) or zero_point.size != 1 else zero_point


def _corrected(build: Builder, sums: Tensor, zero_point: Operand, totals: NDArray[Any]) -> Tensor:
    weights = Numbers(build, build.constant(totals.astype(np.int32)))
    return (Numbers(build, sums) - conversions.numbers(build, zero_point) * weights).tensor


def _steps(build: Builder, codes: Operand, zero_point: Operand) -> Numbers:
    if (fixed := _if_fixed(zero_point)) is not None:
        return Numbers(build, build.op("dequantize", as_activations(build, codes, _ONE, fixed)))
    values, zeros = (conversions.convert(build, x, "float32") for x in (codes, zero_point))
    return floats(build, values) - floats(build, zeros)


def _multiply_in_parts(a: Numbers, b: Numbers) -> Tensor:
    """`qkit.batch_matmul` gives floats, so each part of the depth is short enough to be exact."""
    build, left, right = a.build, a.tensor, b.tensor
    if left.ndim == 0 or right.ndim == 0:
        raise ValueError(f"it cannot multiply {list(left.shape)} by {list(right.shape)}")
    depth, axis = left.shape[-1], max(right.ndim - 2, 0)
    if not isinstance(depth, int) or not isinstance(right.shape[axis], int):
        raise UnsupportedError("a computed second factor, and rows of a symbolic length")
    if depth != right.shape[axis]:
        raise ValueError(f"it cannot multiply {list(left.shape)} by {list(right.shape)}")
    parts = []
    for start in range(0, depth, _EXACT_DEPTH):
        rows, columns = (
            build.tensor(selections.slice_axis(build, x, along, start, start + _EXACT_DEPTH))
            for x, along in [(left, left.ndim - 1), (right, axis)]
        )
        parts.append(Numbers(build, products.multiply(build, rows, columns)).to("int32"))
    return sum(parts[1:], parts[0]).tensor
