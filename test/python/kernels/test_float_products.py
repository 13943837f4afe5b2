"""Float convolution and matmul add their products in the one stated order."""

import numpy as np
import pytest

from support import oracle
from support.checks import assert_same, run_everywhere
from support.graphs import Graph, between, floats, pick, random_convolution, single_op


@pytest.mark.parametrize("case", range(20))
def test_convolution(rng, case):
    x_shape, w_shape, attributes = random_convolution(rng)
    x, weights, bias = floats(rng, *x_shape), floats(rng, *w_shape), floats(rng, w_shape[0])
    graph = Graph()
    source = graph.input("x", [pick(rng, "N", len(x)), *x_shape[1:]])
    model = graph.model(graph.op("Conv", source, weights, bias, **attributes))

    [actual] = run_everywhere(model, {"x": x}, threads=between(rng, 1, 4))
    assert_same(actual, oracle.conv_floats(x, weights, bias, **attributes))


@pytest.mark.parametrize("case", range(6))
def test_matmul(rng, case):
    rows, depth, channels = between(rng, 1, 20), between(rng, 1, 300), between(rng, 1, 70)
    x, weights, bias = floats(rng, rows, depth), floats(rng, depth, channels), floats(rng, channels)
    model = single_op("Gemm", x, weights, bias)

    [actual] = run_everywhere(model, {"x": x}, threads=between(rng, 1, 4))
    assert_same(actual, oracle.matmul_floats(x, weights, bias))


def test_subnormals_are_kept():
    x = np.float32([[2**-140, 2**-141]])
    [y] = run_everywhere(single_op("MatMul", x, np.float32([[1], [0.5]])), {"x": x})
    assert y.item() == 2**-140 + 2**-142


def test_the_two_small_models_of_nncf():
    x = np.ones((1, 1, 4, 4), np.float32)
    graph = Graph()
    kernels = np.tile(np.float32([[0, -1], [-1, 0]]), (2, 1, 1, 1))
    first = graph.op("Conv", graph.input("x", x.shape), kernels, np.float32([-2, -2]))
    identities = np.tile(np.eye(3, dtype=np.float32), (1, 2, 1, 1))
    second = graph.op("Conv", first, identities, np.float32([0]))

    [basic] = run_everywhere(graph.model(first), {"x": x})
    assert_same(basic, np.full((1, 2, 3, 3), -4, np.float32))
    [two_convolutions] = run_everywhere(graph.model(second), {"x": x})
    assert_same(two_convolutions, np.float32([[[[-24]]]]))
