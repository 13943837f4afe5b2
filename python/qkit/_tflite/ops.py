"""The converters.

Each takes the node's options and then its operands, and returns its result before
the fused activation and any rounding. Quantized operands come as floats, except to the ops in
READ_CODES. It raises UnsupportedError for what the format allows and qkit cannot do, and
ValueError for what the format forbids.
"""

from collections.abc import Callable
from functools import partial

from qkit._importing import products
from qkit._importing.dims import normalize_axis, product
from qkit._importing.images import reduce_by_pool
from qkit._importing.refusals import UnsupportedError
from qkit._importing.tensor import Tensor
from qkit._tflite import moves, windows
from qkit._tflite.graph import Options
from qkit._tflite.quantized import Weights, layer

_CLIP_BOUNDS = {"RELU6": (0.0, 6.0), "RELU_N1_TO_1": (-1.0, 1.0)}


def activate(activation: str, x: Tensor) -> Tensor:
    if activation == "NONE":
        return x
    if activation == "RELU":
        return x.floats().op("relu")
    if activation not in _CLIP_BOUNDS:
        raise UnsupportedError(f"the fused activation {activation}")
    return x.floats().clip(*_CLIP_BOUNDS[activation])


def _on_floats(formula: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda options, x: formula(x.floats())


def _arithmetic(op: str) -> Callable[..., Tensor]:
    return lambda options, a, b: a.floats().op(op, b.floats())


def _leaky_relu(options: Options, x: Tensor) -> Tensor:
    return _prelu(options, x, x.floats().like(options["Alpha"]))


def _prelu(options: Options, x: Tensor, slopes: Tensor) -> Tensor:
    x = x.floats()
    return x.if_above(0, x, x * slopes.floats())


def _fully_connected(options: Options, x: Tensor, w: Weights, b: Tensor | None = None) -> Tensor:
    if options["WeightsFormat"] != "DEFAULT":
        raise UnsupportedError(f"weights in the format {options['WeightsFormat']}")
    rows, weights = x, windows.of_rank(w, 2)
    outputs, depth = weights.values.shape
    if rows.ndim < 2 or not options["KeepNumDims"]:
        is_row_per_sample = rows.ndim >= 2 and product(rows.shape[1:]) == depth
        rows = rows.reshape([rows.shape[0] if is_row_per_sample else -1, depth])
    result = layer("matmul", rows, weights.transpose(1, 0), b, channel_axis=1)
    return result.reshape([outputs]) if x.ndim == 1 and options["KeepNumDims"] else result


def _softmax(options: Options, x: Tensor) -> Tensor:
    logits = x.floats() * float(options["Beta"])
    return logits.op("softmax", axis=normalize_axis(-1, x.ndim))


def _mean(options: Options, x: Tensor, axes: Tensor) -> Tensor:
    distinct = list(dict.fromkeys(axes.integers("axes")))
    return reduce_by_pool("avg_pool", x.floats(), distinct, keeps_axes=options["KeepDims"])


def _batch_matmul(options: Options, a: Tensor, b: Tensor) -> Tensor:
    if min(a.ndim, b.ndim) < 2:
        raise ValueError(f"it cannot multiply {list(a.shape)} by {list(b.shape)}")
    rows, columns = (
        products.swapped(x.floats()) if options[flag] else x.floats()
        for x, flag in [(a, "AdjX"), (b, "AdjY")]
    )
    return products.multiply(rows, columns)


LAYERS: dict[str, Callable[..., Tensor]] = {
    "CONV_2D": windows.conv,
    "DEPTHWISE_CONV_2D": windows.depthwise_conv,
    "FULLY_CONNECTED": _fully_connected,
    "TRANSPOSE_CONV": windows.transposed_conv,
}
SPLITS: dict[str, Callable[..., list[Tensor]]] = {
    "SPLIT": moves.split,
    "SPLIT_V": moves.split_by_sizes,
}
# The runtime hands these the codes as they are, even if the result has another scale.
KEEP_CODES: dict[str, Callable[..., Tensor | list[Tensor]]] = {
    **SPLITS,
    "AVERAGE_POOL_2D": partial(windows.pool, "avg_pool"),
    "MAX_POOL_2D": partial(windows.pool, "max_pool"),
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
CONVERTERS: dict[str, Callable[..., Tensor | list[Tensor]]] = {
    **LAYERS,
    **KEEP_CODES,
    "ADD": _arithmetic("add"),
    "BATCH_MATMUL": _batch_matmul,
    "CONCATENATION": moves.concatenation,
    "DEQUANTIZE": _on_floats(Tensor.floats),
    "HARD_SWISH": _on_floats(lambda x: x * (x * (1 / 6) + 0.5).clip(0, 1)),
    "LEAKY_RELU": _leaky_relu,
    "LOGISTIC": _on_floats(lambda x: x.op("sigmoid")),
    "MEAN": _mean,
    "MUL": _arithmetic("mul"),
    "PRELU": _prelu,
    "QUANTIZE": _on_floats(Tensor.floats),
    **{name: _on_floats(partial(activate, name)) for name in ("RELU", *_CLIP_BOUNDS)},
    "SOFTMAX": _softmax,
    "SUB": _arithmetic("sub"),
    "TANH": _on_floats(lambda x: x.math("tanh")),
}
