"""Softmax, with its stated polynomial and order of summation."""

import numpy as np
import pytest

from support import oracle
from support.checks import assert_same, run_everywhere
from support.graphs import Graph, codes, floats, integers, random_codes, single_op

ROWS = [((1, 1), 1), ((3, 10), 1), ((2, 1000), -1), ((2, 33, 5), 1), ((40, 2, 3), 0)]


@pytest.mark.parametrize(("shape", "axis"), ROWS)
def test_floats(rng, shape, axis):
    x = floats(rng, *shape) * 5
    [actual] = run_everywhere(single_op("Softmax", x, axis=axis), {"x": x})
    assert_same(actual, oracle.softmax_floats(x, axis))


@pytest.mark.parametrize(("shape", "axis"), ROWS)
def test_codes(rng, shape, axis):
    x, x_codes = integers(rng, np.int8, *shape), random_codes(rng, np.int8)
    y_codes = codes(1 / 256, -128, np.int8)
    graph = Graph()
    logits = graph.dequantize(graph.input("x", shape, x.dtype), x_codes)
    model = graph.model(graph.quantize(graph.op("Softmax", logits, axis=axis), y_codes))
    [actual] = run_everywhere(model, {"x": x})
    assert_same(actual, oracle.softmax_codes(x, x_codes, y_codes, axis))


def test_huge_logits_do_not_overflow():
    x = np.float32([[1e30, 1e30, 0, -np.inf]])
    assert run_everywhere(single_op("Softmax", x), {"x": x})[0].tolist() == [[0.5, 0.5, 0, 0]]
