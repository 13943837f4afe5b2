"""Quantized tensors.

A layer takes codes and sums them as integers. Most other ops are imported as the float op between a
`dequantize` and a `quantize`, and a pass turns that into an integer op.
"""

from typing import Any

import numpy as np

from qkit._importing.builder import Builder
from qkit._importing.operands import Operand, Tensor, UnsupportedError, dtype_of
from qkit._importing.weights import Weights
from qkit._native import Quantization
from qkit._tflite.graph import CODE_TYPES, Slot


def are_codes(x: Operand) -> bool:
    return dtype_of(x) in CODE_TYPES


def per_tensor(slot: Slot) -> Quantization:
    if slot.meaning is None:
        raise UnsupportedError(f"{slot.dtype} data")
    if slot.meaning.axis is not None:
        raise UnsupportedError("a scale for each channel of a computed tensor")
    return Quantization(slot.dtype, *slot.meaning)


def layer(
    build: Builder,
    op: str,
    x: Tensor,
    weights: Weights,
    b: Operand | None,
    channel_axis: int,
    **attributes: Any,
) -> Tensor:
    """Returns floats. As in the runtime, a bias of codes is in units of the products."""
    if weights.meaning and not are_codes(x):
        # The runtime would quantize the input by its range in each call.
        raise UnsupportedError("dynamic-range quantization (integer weights on floats)")
    if not weights.meaning and are_codes(x):
        raise UnsupportedError("a quantized input, and weights that have no scale")
    if b is None:
        b = np.zeros(weights.values.shape[channel_axis], np.int32 if are_codes(x) else np.float32)
    if not are_codes(x):
        bias = build.parameters(b, "biases")
    elif isinstance(b, Tensor) or dtype_of(b) not in ("int32", "int64"):
        raise UnsupportedError("biases other than constant int32 or int64")
    else:
        bias = build.constant(b)
    return build.op(op, x, weights.tensor(build), bias, element="float32", **attributes)
