"""Quantize, dequantize and requantize."""

import numpy as np
import pytest

from support import oracle
from support.checks import assert_same, run_everywhere
from support.graphs import Graph, codes, floats, random_codes, single_op


@pytest.mark.parametrize(
    ("values", "meaning", "expected"),
    [
        pytest.param([45.5], codes(7), [6], id="a reciprocal would give 7"),
        pytest.param(
            [0.27393993735313416],
            codes(0.0021485486067831516),
            [127],
            id="a reciprocal would give 128",
        ),
        pytest.param(
            [0.5, 1.5, 2.5, -0.5, -1.5, 1e10, -1e10, np.inf],
            codes(1, 0, np.int8),
            [0, 2, 2, 0, -2, 127, -128, 127],
            id="ties and extremes",
        ),
        pytest.param(
            [0.5, 1.5, 2.5, -0.5, -9, 300],
            codes(1, 3),
            [3, 5, 5, 3, 0, 255],
            id="the zero point comes after rounding",
        ),
        pytest.param([np.nan, -np.inf], codes(1, 9), [9, 0], id="NaN gives the zero point"),
        pytest.param(
            [np.nan, -np.inf, np.inf, -0.5, 0.5, 1.5, 254.5, 255.5],
            codes(1, 0),
            [0, 0, 255, 0, 0, 2, 254, 255],
            id="a zero point of 0",
        ),
    ],
)
def test_quantize(values, meaning, expected):
    x = np.float32(values * 37)  # Long enough for whole vectors and a remainder.
    [q] = run_everywhere(single_op("QuantizeLinear", x, *meaning), {"x": x})
    assert q.tolist() == expected * 37


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
def test_quantize_and_dequantize(rng, dtype):
    meaning = random_codes(rng, dtype)
    x = floats(rng, 3, 101) * meaning.scale * np.iinfo(dtype).max
    graph = Graph(opset=21)
    q = graph.quantize(graph.input("x", x.shape), meaning)
    actual, restored = run_everywhere(graph.model(q, graph.dequantize(q, meaning)), {"x": x})
    assert_same(actual, oracle.quantize(x, meaning))
    assert_same(restored, oracle.dequantize(actual, meaning))


def test_requantize_rounds_ties_to_even(load_mlir):
    model = load_mlir("""
        !sums = tensor<8x!quant.uniform<i32:f32, 0.25>>
        !codes = tensor<8x!quant.uniform<i8:f32, 1.0>>
        func.func @main(%sums: !sums) -> !codes {
          %q = qkit.requantize %sums : !sums to !codes
          return %q : !codes
        }
    """)
    [q] = run_everywhere(model, {"input0": np.int32([-6, -5, -2, 1, 2, 5, 6, 10])})
    assert_same(q, np.int8([-2, -1, 0, 0, 0, 1, 2, 2]))


def test_each_consumer_gives_codes_its_own_meaning():
    x, first, second = np.float32([1, 2, 100]), codes(0.5, 10), codes(2, 12)
    graph = Graph()
    q = graph.quantize(graph.input("x", x.shape), first)
    model = graph.model(graph.dequantize(q, first), graph.dequantize(q, second))
    same, other = run_everywhere(model, {"x": x})
    assert same.tolist() == [1, 2, 100]
    assert other.tolist() == [0, 4, 396]


def test_an_imported_model_keeps_every_rounding():
    x, coarse, fine = np.float32([0.4, 0.6, 1.3]), codes(1), codes(0.125)
    graph = Graph()
    y = graph.input("x", x.shape)
    for meaning in (coarse, fine):
        y = graph.dequantize(graph.quantize(y, meaning), meaning)
    assert run_everywhere(graph.model(y), {"x": x})[0].tolist() == [0, 1, 1]
