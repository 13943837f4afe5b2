"""The converters.

Each takes the builder, the node's options and then its operands, and returns its result before
the fused activation and any rounding. Quantized operands come as floats, except to the ops in
READ_CODES. It raises UnsupportedError for what the format allows and qkit cannot do, and
ValueError for what the format forbids.
"""

from collections.abc import Callable

import numpy as np

from qkit._importing import idioms
from qkit._importing.builder import Builder
from qkit._importing.extents import Extent, Symbol, product
from qkit._importing.operands import (
    Operand,
    Tensor,
    UnsupportedError,
    as_integers,
    dtype_of,
    normalize_axis,
)
from qkit._tflite import windows
from qkit._tflite.codes import Weights, layer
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


def _reshape(build: Builder, options: Options, x: Operand, shape: Operand | None = None) -> Operand:
    # Like the runtime, fall back on the option unless the operand is a vector.
    sizes = options["NewShape"] if shape is None or shape.ndim != 1 else as_integers(shape, "sizes")
    if sizes.count(-1) > 1 or any(size < 1 and size != -1 for size in sizes):
        raise ValueError(f"cannot reshape {list(x.shape)} to {sizes}")
    target: list[Extent] = [Symbol() if size == -1 else size for size in sizes]
    return idioms.reshape(build, x, target)


def _squeeze(build: Builder, options: Options, x: Operand) -> Operand:
    return idioms.squeeze(build, x, options["SqueezeDims"])


def _concatenation(build: Builder, options: Options, first: Operand, *rest: Operand) -> Operand:
    axis = normalize_axis(options["Axis"], first.ndim)
    return build.op("concat", *map(build.floats, (first, *rest)), axis=axis)


CONVOLUTIONS = {"CONV_2D": windows.conv, "DEPTHWISE_CONV_2D": windows.depthwise_conv}
LAYERS = {**CONVOLUTIONS, "FULLY_CONNECTED": _fully_connected}
READ_CODES = (*LAYERS, "PAD")
# The runtime hands these the codes as they are, even if the result has another scale.
KEEP_CODES = ("AVERAGE_POOL_2D", "MAX_POOL_2D", "PAD", "RESHAPE", "SQUEEZE")
CONVERTERS: dict[str, Callable[..., Operand | windows.Padded]] = {
    **LAYERS,
    "ADD": _add,
    "AVERAGE_POOL_2D": windows.average_pool,
    "CONCATENATION": _concatenation,
    "DEQUANTIZE": _dequantize,
    "LOGISTIC": _logistic,
    "MAX_POOL_2D": windows.max_pool,
    "MEAN": _mean,
    "MUL": _mul,
    "PAD": windows.pad,
    "QUANTIZE": _quantize,
    "RELU": _activation("RELU"),
    "RELU6": _activation("RELU6"),
    "RELU_N1_TO_1": _activation("RELU_N1_TO_1"),
    "RESHAPE": _reshape,
    "SOFTMAX": _softmax,
    "SQUEEZE": _squeeze,
}
