"""Random networks give the same bytes everywhere, and nearly ONNX Runtime's values."""

import numpy as np
import pytest

import qkit
from support.checks import assert_close, assert_same, run_everywhere, run_onnxruntime
from support.random_networks import RandomNetwork


def run_in_every_way(model, samples):
    """Returns the outputs, having checked that no target, thread count or batch changes them."""
    outputs = run_everywhere(model, {"x": samples}, threads=3)
    session = qkit.Session(model, threads=1)
    for rows in (slice(3, 4), slice(0, 2)):
        for actual, whole in zip(session.run(None, {"x": samples[rows]}), outputs, strict=True):
            assert_same(actual, whole[rows])
    return outputs


@pytest.mark.parametrize("case", range(12))
def test_float(rng, case):
    network = RandomNetwork(rng)
    outputs = run_in_every_way(qkit.load(network.model), network.samples)
    expected = run_onnxruntime(network.model, {"x": network.samples})
    for actual, wanted in zip(outputs, expected, strict=True):
        assert_close(actual, wanted)


@pytest.mark.parametrize("case", range(20))
def test_quantized(rng, case):
    network = RandomNetwork(rng)
    # Any other clip may move an outlier by more than the tolerance.
    model = qkit.quantize(network.model, network.samples, per_channel=case % 4 != 0, clip="minmax")
    outputs = run_in_every_way(model, network.samples)
    expected = run_onnxruntime(network.model, {"x": network.samples})
    for actual, wanted in zip(outputs, expected, strict=True):
        # Rounding costs a few hundredths; a misplaced value costs about 1.
        tolerance = 0.1 * max(1, np.abs(wanted).max())
        np.testing.assert_allclose(actual, wanted, rtol=0, atol=tolerance, strict=True)
