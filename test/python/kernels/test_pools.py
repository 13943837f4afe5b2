"""Pooling, on floats and on codes."""

import numpy as np
import pytest

from support import oracle
from support.checks import assert_same, run_everywhere
from support.graphs import (
    Graph,
    between,
    floats,
    integers,
    pick,
    random_codes,
    random_pool,
    single_op,
)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int8])
@pytest.mark.parametrize("case", range(4))
def test_max_pool(rng, dtype, case):
    shape, attributes = random_pool(rng)
    x = floats(rng, *shape) if dtype is np.float32 else integers(rng, dtype, *shape)
    model = single_op("MaxPool", x, **attributes)
    [actual] = run_everywhere(model, {"x": x}, threads=between(rng, 1, 4))
    assert_same(actual, oracle.max_pool(x, **attributes))


@pytest.mark.parametrize("count_pads", [0, 1])
@pytest.mark.parametrize("case", range(4))
def test_average_of_floats(rng, count_pads, case):
    shape, attributes = random_pool(rng)
    attributes["count_include_pad"] = count_pads
    x = floats(rng, *shape)
    model = single_op("AveragePool", x, **attributes)
    [actual] = run_everywhere(model, {"x": x}, threads=between(rng, 1, 4))
    assert_same(actual, oracle.avg_pool_floats(x, **attributes))


@pytest.mark.parametrize("count_pads", [0, 1])
@pytest.mark.parametrize("case", range(4))
def test_average_of_codes(rng, count_pads, case):
    shape, attributes = random_pool(rng)
    attributes["count_include_pad"] = count_pads
    dtype = pick(rng, np.uint8, np.int8)
    x, x_codes = integers(rng, dtype, *shape), random_codes(rng, dtype)
    y_codes = pick(rng, x_codes, x_codes._replace(scale=x_codes.scale * np.float32(0.7)))
    graph = Graph()
    images = graph.dequantize(graph.input("x", shape, dtype), x_codes)
    model = graph.model(graph.quantize(graph.op("AveragePool", images, **attributes), y_codes))

    [actual] = run_everywhere(model, {"x": x}, threads=between(rng, 1, 4))
    assert_same(actual, oracle.avg_pool_codes(x, x_codes, y_codes, **attributes))


@pytest.mark.parametrize(
    ("op_type", "pool"),
    [("GlobalMaxPool", oracle.max_pool), ("GlobalAveragePool", oracle.avg_pool_floats)],
)
def test_global_pools(rng, op_type, pool):
    x = floats(rng, 2, 37, 7, 5)
    [actual] = run_everywhere(single_op(op_type, x), {"x": x})
    assert_same(actual, pool(x, kernel_shape=[7, 5]))


def test_uneven_pads():
    x = np.float32([[[[1, 2], [3, 4]]]])
    model = single_op("AveragePool", x, kernel_shape=[2, 2], pads=[0, 0, 1, 1])
    assert run_everywhere(model, {"x": x})[0][0, 0].tolist() == [[2.5, 3], [3.5, 4]]


def test_nan_wins_and_zero_is_above_minus_zero():
    x = np.float32([[[[1, np.nan, np.nan, 1, -0.0, 0.0, 0.0, -0.0, -np.inf, -np.inf]]]])
    model = single_op("MaxPool", x, kernel_shape=[1, 2], strides=[1, 2])
    [y] = run_everywhere(model, {"x": x})
    assert_same(y.ravel(), np.float32([np.nan, np.nan, 0, 0, -np.inf]))
