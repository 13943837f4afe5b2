"""The converters.

Each takes the builder, the node's options and then its operands, and returns its result before
the fused activation and any rounding. Quantized operands come as floats, except to the ops in
READ_CODES. It raises UnsupportedError for what the format allows and qkit cannot do, and
ValueError for what the format forbids.
"""

from collections.abc import Callable

import numpy as np

from qkit._importing import idioms, products
from qkit._importing.builder import Builder
from qkit._importing.extents import Symbol, product
from qkit._importing.formulas import floats
from qkit._importing.operands import (
    Operand,
    Tensor,
    UnsupportedError,
    as_integers,
    dtype_of,
    normalize_axis,
)
from qkit._importing.weights import Weights
from qkit._tflite import moves, windows
from qkit._tflite.codes import layer
from qkit._tflite.graph import Options

_CLIP_BOUNDS = {"RELU6": (0.0, 6.0), "RELU_N1_TO_1": (-1.0, 1.0)}


def activate(build: Builder, activation: str, x: Operand) -> Operand:
    if activation == "NONE":
        return x
    if activation == "RELU":
        return build.op("relu", build.floats(x))
    if activation not in _CLIP_BOUNDS:
        raise UnsupportedError(f"the fused activation {activation}")
    low, high = _CLIP_BOUNDS[activation]
    return build.op("clip", build.floats(x), min=low, max=high)


def _activation(name: str) -> Callable[[Builder, Options, Operand], Operand]:
    return lambda build, options, x: activate(build, name, x)


def _logistic(build: Builder, options: Options, x: Operand) -> Operand:
    return build.op("sigmoid", build.floats(x))


def _tanh(build: Builder, options: Options, x: Operand) -> Operand:
    return floats(build, x).math("tanh").tensor


def _hard_swish(build: Builder, options: Options, x: Operand) -> Operand:
    values = floats(build, x)
    return (values * (values * (1 / 6) + 0.5).clip(0, 1)).tensor


def _leaky_relu(build: Builder, options: Options, x: Operand) -> Operand:
    return _prelu(build, options, x, np.array(options["Alpha"], np.float32))


def _prelu(build: Builder, options: Options, x: Operand, slopes: Operand) -> Operand:
    values = floats(build, x)
    return values.if_above(0, values, values * floats(build, slopes)).tensor


def _sub(build: Builder, options: Options, a: Operand, b: Operand) -> Operand:
    return (floats(build, a) - floats(build, b)).tensor


def _add(build: Builder, options: Options, a: Operand, b: Operand) -> Operand:
    return build.op("add", build.floats(a), build.floats(b))


def _mul(build: Builder, options: Options, a: Operand, b: Operand) -> Operand:
    return build.op("mul", build.floats(a), build.floats(b))


def _dequantize(build: Builder, options: Options, x: Operand) -> Operand:
    """This is also how a float model reads weights that are stored in half precision."""
    if isinstance(x, Tensor) or dtype_of(x) != "float16":
        return build.floats(x)
    return x.astype(np.float32)


def _quantize(build: Builder, options: Options, x: Operand) -> Operand:
    return build.floats(x)


def _fully_connected(
    build: Builder, options: Options, x: Operand, w: Weights, b: Operand | None = None
) -> Operand:
    if options["WeightsFormat"] != "DEFAULT":
        raise UnsupportedError(f"weights in the format {options['WeightsFormat']}")
    rows, weights = build.tensor(x), windows.of_rank(w, 2)
    outputs, depth = weights.values.shape
    if rows.ndim < 2 or not options["KeepNumDims"]:
        is_row_per_sample = rows.ndim >= 2 and product(rows.shape[1:]) == depth
        rows = build.reshape(rows, [rows.shape[0] if is_row_per_sample else Symbol(), depth])
    result = layer(build, "matmul", rows, weights.transpose(1, 0), b, channel_axis=1)
    return build.reshape(result, [outputs]) if x.ndim == 1 and options["KeepNumDims"] else result


def _softmax(build: Builder, options: Options, x: Operand) -> Operand:
    logits = idioms.scale(build, build.floats(x), options["Beta"])
    return build.op("softmax", logits, axis=normalize_axis(-1, x.ndim))


def _mean(build: Builder, options: Options, x: Operand, axes: Operand) -> Operand:
    distinct = list(dict.fromkeys(as_integers(axes, "axes")))
    return idioms.mean(build, x, distinct, keeps_axes=options["KeepDims"])


def _batch_matmul(build: Builder, options: Options, a: Operand, b: Operand) -> Operand:
    if min(a.ndim, b.ndim) < 2:
        raise ValueError(f"it cannot multiply {list(a.shape)} by {list(b.shape)}")
    rows, columns = (
        products.swapped(build, build.floats(x)) if options[flag] else build.floats(x)
        for x, flag in [(a, "AdjX"), (b, "AdjY")]
    )
    return products.multiply(build, rows, columns)


LAYERS: dict[str, Callable[..., Operand]] = {
    "CONV_2D": windows.conv,
    "DEPTHWISE_CONV_2D": windows.depthwise_conv,
    "FULLY_CONNECTED": _fully_connected,
    "TRANSPOSE_CONV": windows.transposed_conv,
}
SPLITS: dict[str, Callable[..., list[Operand]]] = {
    "SPLIT": moves.split,
    "SPLIT_V": moves.split_by_sizes,
}
# The runtime hands these the codes as they are, even if the result has another scale.
KEEP_CODES: dict[str, Callable[..., Operand | list[Operand]]] = {
    **SPLITS,
    "AVERAGE_POOL_2D": windows.average_pool,
    "MAX_POOL_2D": windows.max_pool,
    "MIRROR_PAD": moves.mirror_pad,
    "PAD": moves.pad,
    "RESHAPE": moves.reshape,
    "RESIZE_BILINEAR": moves.resize_bilinear,
    "RESIZE_NEAREST_NEIGHBOR": moves.resize_nearest,
    "SLICE": moves.slice_by_sizes,
    "SQUEEZE": moves.squeeze,
    "STRIDED_SLICE": moves.strided_slice,
    "TRANSPOSE": moves.transpose,
}
READ_CODES = (*LAYERS, "PAD", "RESIZE_BILINEAR")
CONVERTERS: dict[str, Callable[..., Operand | list[Operand]]] = {
    **LAYERS,
    **KEEP_CODES,
    "ADD": _add,
    "BATCH_MATMUL": _batch_matmul,
    "CONCATENATION": moves.concatenation,
    "DEQUANTIZE": _dequantize,
    "HARD_SWISH": _hard_swish,
    "LEAKY_RELU": _leaky_relu,
    "LOGISTIC": _logistic,
    "MEAN": _mean,
    "MUL": _mul,
    "PRELU": _prelu,
    "QUANTIZE": _quantize,
    "RELU": _activation("RELU"),
    "RELU6": _activation("RELU6"),
    "RELU_N1_TO_1": _activation("RELU_N1_TO_1"),
    "SOFTMAX": _softmax,
    "SUB": _sub,
    "TANH": _tanh,
}
