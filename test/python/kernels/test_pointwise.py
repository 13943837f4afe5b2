"""Add, multiply and clip."""

import numpy as np
import pytest

from support import oracle
from support.checks import assert_same, run_everywhere
from support.graphs import Graph, codes, floats, integers, pick, random_codes, single_op

BROADCASTS = [
    ((2, 19, 5, 7), (2, 19, 5, 7)),
    ((2, 19, 5, 7), (19, 1, 1)),
    ((3, 1, 33), (1, 4, 1)),
    ((67,), (3, 67)),
    ((5, 3), ()),
]


@pytest.mark.parametrize(("a_shape", "b_shape"), BROADCASTS)
def test_floats(rng, a_shape, b_shape):
    a, b = floats(rng, *a_shape), floats(rng, *b_shape)
    graph = Graph()
    operands = graph.input("a", a_shape), graph.input("b", b_shape)
    model = graph.model(graph.op("Add", *operands), graph.op("Mul", *operands))

    total, product = run_everywhere(model, {"a": a, "b": b})
    assert_same(total, a + b)
    assert_same(product, a * b)


@pytest.mark.parametrize(("a_shape", "b_shape"), BROADCASTS)
def test_adding_codes(rng, a_shape, b_shape):
    a_codes, b_codes = (random_codes(rng, pick(rng, np.uint8, np.int8)) for _ in range(2))
    y_codes = codes(2 * max(a_codes.scale, b_codes.scale), 121)
    a, b = integers(rng, a_codes.dtype, *a_shape), integers(rng, b_codes.dtype, *b_shape)
    graph = Graph()
    left = graph.dequantize(graph.input("a", a_shape, a.dtype), a_codes)
    right = graph.dequantize(graph.input("b", b_shape, b.dtype), b_codes)
    model = graph.model(graph.quantize(graph.op("Add", left, right), y_codes))

    [actual] = run_everywhere(model, {"a": a, "b": b})
    assert_same(actual, oracle.add_codes(a, a_codes, b, b_codes, y_codes))


def test_a_multiply_and_an_add_round_twice(rng):
    a, b, c = floats(rng, 3, 100)
    graph = Graph()
    product = graph.op("Mul", graph.input("a", a.shape), graph.input("b", b.shape))
    model = graph.model(graph.op("Add", product, graph.input("c", c.shape)))
    assert_same(run_everywhere(model, {"a": a, "b": b, "c": c})[0], a * b + c)


def test_every_nan_leaves_with_the_same_bits():
    x = np.uint32([0xFFC00000, 0x7FC12345, 0x7F800000]).view(np.float32)  # Two NaNs and infinity.
    [y] = run_everywhere(single_op("Add", x, np.float32([1, 1, -np.inf])), {"x": x})
    assert y.view(np.uint32).tolist() == [0x7FC00000] * 3


def test_clipping_floats():
    x = np.float32([-np.inf, -1, -0.0, 3, 7, np.inf, np.nan])
    [y] = run_everywhere(single_op("Clip", x, np.float32(0), np.float32(6)), {"x": x})
    assert_same(y, np.float32([0, 0, -0.0, 3, 6, 6, np.nan]))


def test_clipping_codes():
    x, x_codes = np.arange(256, dtype=np.uint8), codes(0.07, 40)
    graph = Graph()
    values = graph.dequantize(graph.input("x", x.shape, x.dtype), x_codes)
    clipped = graph.op("Clip", values, np.float32(-1), np.float32(6))
    [y] = run_everywhere(graph.model(graph.quantize(clipped, x_codes)), {"x": x})
    assert_same(y, x.clip(40 - 14, 40 + 86))
