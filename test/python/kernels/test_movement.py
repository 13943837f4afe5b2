"""Transpose, concat and reshape."""

import numpy as np
import pytest

from support import oracle
from support.checks import assert_same, run_everywhere
from support.graphs import Graph, between, codes, floats, integers, single_op


def random_tensor(rng, dtype, shape):
    return floats(rng, *shape) if dtype is np.float32 else integers(rng, dtype, *shape)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize(
    "permutation", [(1, 0), (2, 0, 1), (0, 2, 3, 1), (0, 3, 1, 2), (0, 2, 1, 3), (3, 0, 4, 2, 1)]
)
def test_transpose(rng, dtype, permutation):
    x = random_tensor(rng, dtype, between(rng, 2, 11, len(permutation)))
    model = single_op("Transpose", x, perm=permutation)
    [actual] = run_everywhere(model, {"x": x}, threads=between(rng, 1, 4))
    assert_same(actual, x.transpose(permutation))


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
@pytest.mark.parametrize("axis", [0, 1, 2, -1])
def test_concat(rng, dtype, axis):
    graph, feeds = Graph(), {}
    shape = between(rng, 1, 9, 4)
    for name in "abc":
        shape[axis] = between(rng, 1, 20)
        feeds[graph.input(name, shape, dtype)] = random_tensor(rng, dtype, shape)
    [actual] = run_everywhere(graph.model(graph.op("Concat", *"abac", axis=axis)), feeds)
    assert_same(actual, np.concatenate([feeds[name] for name in "abac"], axis))


def test_concat_of_unlike_codes(rng):
    a, b = integers(rng, np.uint8, 2, 3, 21)
    # With powers of two, rescaling gives the same on floats and on codes.
    a_codes, b_codes, y_codes = codes(0.25, 10), codes(1, 200), codes(0.5, 128)
    graph = Graph()
    left = graph.dequantize(graph.input("a", a.shape, a.dtype), a_codes)
    right = graph.dequantize(graph.input("b", b.shape, b.dtype), b_codes)
    model = graph.model(graph.quantize(graph.op("Concat", left, right, axis=1), y_codes))

    joined = np.hstack([oracle.dequantize(a, a_codes), oracle.dequantize(b, b_codes)])
    assert_same(run_everywhere(model, {"a": a, "b": b})[0], oracle.quantize(joined, y_codes))


@pytest.mark.parametrize("shape", [(3, 24), (12, 6), (72,), (2, 36)])
def test_reshape_may_regroup_a_symbolic_batch(rng, shape):
    x = floats(rng, 3, 4, 6)
    graph = Graph()
    regrouped = graph.op("Reshape", graph.input("x", ["N", 4, 6]), [-1, *shape[1:]])
    [actual] = run_everywhere(graph.model(graph.op("Relu", regrouped)), {"x": x})
    assert_same(actual, np.maximum(x, 0).reshape(shape))
