"""The small models of `qkit check`, one for each family of kernels."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray

import qkit

Feed: TypeAlias = dict[str, NDArray[Any]]
_Case: TypeAlias = tuple[qkit.Model, Feed]

_CONVOLUTIONS = """
(float[N, 3, 20, 20] x) => (float[N, 10] y) {
    a = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, first)
    b = Relu(a)
    c = Conv <pads = [1, 1, 1, 1]> (b, square)
    d = Add(b, c)
    e = Conv(d, wide)
    f = Relu(e)
    g = Conv <group = 96, pads = [1, 1, 1, 1]> (f, depthwise)
    h = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (g)
    i = Flatten(h)
    y = MatMul(i, last)
}"""

_ENCODER = """
(float[N, S, 64] x) => (float[N, S, 64] y)
<int64[4] heads = {0, 0, 2, 32}, int64[3] whole = {0, 0, 64}, float scale = {0.18}> {
    a = LayerNormalization(x, gain)
    q0 = MatMul(a, query)
    k0 = MatMul(a, key)
    v0 = MatMul(a, value)
    q1 = Reshape(q0, heads)
    k1 = Reshape(k0, heads)
    v1 = Reshape(v0, heads)
    q = Transpose <perm = [0, 2, 1, 3]> (q1)
    k = Transpose <perm = [0, 2, 3, 1]> (k1)
    v = Transpose <perm = [0, 2, 1, 3]> (v1)
    b = MatMul(q, k)
    c = Mul(b, scale)
    d = Softmax(c)
    e = MatMul(d, v)
    f = Transpose <perm = [0, 2, 1, 3]> (e)
    g = Reshape(f, whole)
    h = MatMul(g, up)
    i = Gelu(h)
    y = MatMul(i, down)
}"""

_BINARY = """
(float[N, 64, 6, 6] x) => (float[N, 40, 6, 6] y) {
    a = Sign(x)
    signs = Sign(filters)
    y = Conv <pads = [1, 1, 1, 1]> (a, signs)
}"""

_BAGS = """
(int64[N, 7] x) => (float[N, 48] y) <int64[1] axes = {1}> {
    a = Gather(table, x)
    y = ReduceSum <keepdims = 0> (a, axes)
}"""
_ROWS = 300


def _floats(random: np.random.Generator, *shape: int) -> NDArray[np.float32]:
    return random.standard_normal(shape, np.float32)


def _parse(text: str, random: np.random.Generator, **shapes: tuple[int, ...]) -> onnx.ModelProto:
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20]> check {text}')
    for name, shape in shapes.items():
        weights = _floats(random, *shape) / 8
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    return model


def _convolutions(random: np.random.Generator, **options: Any) -> _Case:
    model = _parse(
        _CONVOLUTIONS,
        random,
        first=(64, 3, 3, 3),
        square=(64, 64, 3, 3),
        wide=(96, 64, 1, 1),
        depthwise=(96, 1, 3, 3),
        last=(2400, 10),
    )
    x = _floats(random, 3, 3, 20, 20)
    if not options:
        return qkit.load(model), {"x": x}
    return qkit.quantize(model, x, promote=False, error_feedback=False, **options), {"x": x}


def _encoder(random: np.random.Generator, **options: Any) -> _Case:
    squares = dict.fromkeys(["query", "key", "value"], (64, 64))
    model = _parse(_ENCODER, random, gain=(64,), up=(64, 128), down=(128, 64), **squares)
    x = _floats(random, 3, 45, 64)
    return qkit.quantize(model, x, promote=False, **options), {"x": x}


def _binary(random: np.random.Generator) -> _Case:
    model = qkit.quantize(_parse(_BINARY, random, filters=(40, 64, 3, 3)), sign_of_zero=1)
    return model, {"x": _floats(random, 3, 64, 6, 6)}


def _bags(random: np.random.Generator) -> _Case:
    model = qkit.quantize(_parse(_BAGS, random, table=(_ROWS, 48)), embedding_bits=4)
    return model, {"x": random.integers(0, _ROWS, (50, 7))}


CASES: dict[str, Callable[[np.random.Generator], _Case]] = {
    "float": _convolutions,
    "int8": partial(_convolutions, activation_bits=8),
    "int16": partial(_convolutions, activation_bits=16),
    "4-bit": partial(_convolutions, weight_bits=4),
    "attention": partial(_encoder, activation_scales="dynamic"),
    "products": partial(_encoder, activation_scales="static"),
    "binary": _binary,
    "table": _bags,
}
