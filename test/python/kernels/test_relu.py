"""The cases of Caffe2's tests of Relu and Int8Relu, with tighter bounds."""

import numpy as np
import pytest

import qkit
from support.checks import assert_same, run_everywhere
from support.graphs import between

RANKS = [1, 2, 3, 4]


def tensor(shape, element="f32"):
    return f"tensor<{'x'.join(map(str, shape))}x{element}>"


def away_from_zero(rng, shape, margin):
    x = rng.uniform(-0.5, 0.5, shape)
    return (x + np.copysign(margin, x)).astype(np.float32)


def choose_codes(x):
    """Returns Caffe2's scale, zero point and element type."""
    levels, zero_point = (255, 0) if x.min() >= 0 else (127, 128)
    scale = float(np.abs(x).max() / np.float32(levels))
    return scale, zero_point, f"!quant.uniform<u8:f32, {scale:.17e}:{zero_point}>"


def relu(shape):
    return f"""
        !floats = {tensor(shape)}
        func.func @main(%x: !floats) -> !floats {{
          %y = qkit.relu %x : !floats
          return %y : !floats
        }}
    """


def relu_gradient(shape):
    return f"""
        !floats = {tensor(shape)}
        func.func @main(%y: !floats, %dy: !floats) -> !floats {{
          %dx = qkit.relu_grad %y, %dy : (!floats, !floats) -> !floats
          return %dx : !floats
        }}
    """


@pytest.mark.parametrize("rank", RANKS)
def test_floats(rng, load_mlir, rank):
    x = away_from_zero(rng, between(rng, 1, 9, rank), 0.02)
    original = x.copy()
    [y] = run_everywhere(load_mlir(relu(x.shape)), {"input0": x})
    assert_same(y, np.maximum(original, 0))
    assert_same(x, original)


@pytest.mark.parametrize("rank", RANKS)
def test_in_place(rng, load_mlir, rank):
    """Nothing else reads the relu's input, so the relu is free to overwrite it."""
    x = away_from_zero(rng, between(rng, 1, 9, rank), 0.02)
    model = load_mlir(f"""
        !floats = {tensor(x.shape)}
        func.func @main(%x: !floats) -> !floats {{
          %doubled = qkit.add %x, %x : (!floats, !floats) -> !floats
          %positive = qkit.relu %doubled : !floats
          %y = qkit.add %positive, %x : (!floats, !floats) -> !floats
          return %y : !floats
        }}
    """)
    assert_same(run_everywhere(model, {"input0": x})[0], np.maximum(x + x, 0) + x)


def test_minus_zero_and_nan_pass(load_mlir):
    x = np.float32([-0.0, np.nan, -np.inf, np.inf])
    [y] = run_everywhere(load_mlir(relu(x.shape)), {"input0": x})
    assert_same(y, np.float32([-0.0, np.nan, 0, np.inf]))


@pytest.mark.parametrize("rank", RANKS)
def test_gradient_matches_numeric_differences(rng, load_mlir, rank):
    step = np.float32(0.05)
    x = away_from_zero(rng, between(rng, 2, 9, rank), margin=step)  # No step crosses the kink.
    upstream = away_from_zero(rng, x.shape, 0.1)
    forward = qkit.Session(load_mlir(relu(x.shape)))
    below, y, above = (forward.run(None, {"input0": x + shift})[0] for shift in (-step, 0, step))

    backward = load_mlir(relu_gradient(x.shape))
    [gradient] = run_everywhere(backward, {"input0": y, "input1": upstream})
    np.testing.assert_allclose(gradient, upstream * (above - below) / (2 * step), atol=1e-5)


def test_gradient_is_zero_at_zero(load_mlir):
    feeds = {"input0": np.float32([0, 0, 0.5]), "input1": np.float32([1, 2, 3])}
    assert run_everywhere(load_mlir(relu_gradient([3])), feeds)[0].tolist() == [0, 0, 3]


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize("size", [7, 8, 9])
def test_int8_between_layout_changes(rng, load_mlir, size, signed):
    batch, channels = between(rng, 1, 3, 2)
    x = away_from_zero(rng, (batch, channels, size, size), 0.02)
    x = x if signed else np.abs(x)
    scale, _, element = choose_codes(x)
    model = load_mlir(f"""
        !nchw = {tensor(x.shape)}
        !nhwc = {tensor([batch, size, size, channels])}
        !codes = {tensor([batch, size, size, channels], element)}
        func.func @main(%x: !nchw) -> !nchw {{
          %pixels = qkit.transpose %x {{permutation = array<i64: 0, 2, 3, 1>}} : (!nchw) -> !nhwc
          %q = qkit.quantize %pixels : !nhwc to !codes
          %positive = qkit.relu %q : !codes
          %floats = qkit.dequantize %positive : !codes to !nhwc
          %y = qkit.transpose %floats {{permutation = array<i64: 0, 3, 1, 2>}} : (!nhwc) -> !nchw
          return %y : !nchw
        }}
    """)
    [y] = run_everywhere(model, {"input0": x})
    assert np.abs(y - np.maximum(x, 0)).max() <= scale / 2 + 1e-7


@pytest.mark.parametrize(
    ("values", "scale", "zero_point", "codes", "positive_codes", "results"),
    [
        (
            [-0.52, -0.1, 0.02, 0.13, 0.4],
            0.004094487987458706,
            128,
            [1, 104, 133, 160, 226],
            [128, 128, 133, 160, 226],
            [0, 0, 0.020472440868616104, 0.1310236155986786, 0.40125980973243713],
        ),
        (
            [0.02, 0.1, 0.3, 0.5],
            0.0019607844296842813,
            0,
            [10, 51, 153, 255],
            [10, 51, 153, 255],
            [0.019607843831181526, 0.10000000894069672, 0.30000001192092896, 0.5],
        ),
    ],
)
def test_int8_step_by_step(load_mlir, values, scale, zero_point, codes, positive_codes, results):
    x = np.float32(values)
    *chosen, element = choose_codes(x)
    assert chosen == [scale, zero_point]
    model = load_mlir(f"""
        !floats = {tensor(x.shape)}
        !codes = {tensor(x.shape, element)}
        func.func @main(%x: !floats) -> (!codes, !codes, !floats) {{
          %q = qkit.quantize %x : !floats to !codes
          %positive = qkit.relu %q : !codes
          %y = qkit.dequantize %positive : !codes to !floats
          return %q, %positive, %y : !codes, !codes, !floats
        }}
    """)
    outputs = run_everywhere(model, {"input0": x})
    assert [output.tolist() for output in outputs] == [codes, positive_codes, results]
