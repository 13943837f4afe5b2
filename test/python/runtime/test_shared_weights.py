"""A session's programs for different sizes of image share their packed weights."""

import numpy as np
import pytest

import qkit
from support.checks import assert_same, run
from support.graphs import Graph, codes, floats, integers
from support.memory import in_new_process, read_megabytes


def convolution(rng, channels, outputs, is_quantized):
    graph = Graph()
    x, shape = graph.input("x", ["N", channels, "H", "W"]), (outputs, channels, 3, 3)
    if is_quantized:
        x = graph.dequantize(graph.quantize(x, codes(0.03, 128)), codes(0.03, 128))
        weights = graph.dequantize(integers(rng, np.int8, *shape) // 4, codes(0.01, 0, np.int8))
    else:
        weights = floats(rng, *shape)
    return qkit.load(graph.model(graph.op("Conv", x, weights, strides=[2, 2], pads=[1] * 4)))


def measure_growth(model, channels):
    """Returns the megabytes that four more programs add to a session."""
    session, held = qkit.Session(model, threads=1), []
    for side in range(5, 10):
        session.run(None, {"x": np.zeros((1, channels, side, side), np.float32)})
        held.append(read_megabytes("RssAnon"))
    return held[-1] - held[0]


@pytest.mark.parametrize("is_quantized", [False, True])
def test_more_sizes_take_little_more_memory(rng, is_quantized):
    # The weights have 4.5 MB, so copies would add 18.
    channels = 512 if is_quantized else 128
    assert (
        in_new_process(measure_growth, convolution(rng, channels, 1024, is_quantized), channels) < 8
    )


@pytest.mark.parametrize("is_quantized", [False, True])
def test_a_gpu_gets_the_weights_once(rng, mock, is_quantized):
    session = qkit.Session(convolution(rng, 64, 32, is_quantized), "cuda")
    uploads = []
    for side in 3, 4:
        mock.clear_calls()
        session.run(None, {"x": floats(rng, 1, 64, side, side)})
        uploads.append(max(call.bytes for call in mock.calls() if "HtoD" in call.name))
    assert uploads[0] >= 64 * 32 * 9 > 2 * uploads[1]


@pytest.mark.parametrize("is_cached", [False, True])
def test_weights_outlive_the_program_that_packed_them(rng, monkeypatch, tmp_path, is_cached):
    if is_cached:
        monkeypatch.setenv("QKIT_CACHE_DIR", str(tmp_path / "cache"))
    model = convolution(rng, 8, 20, is_quantized=True)
    # A session keeps 8 programs. With the cache, the second session compiles none.
    images = [{"x": floats(rng, 1, 8, 3, width)} for width in (*range(1, 11), 1)]
    expected = [run(model, feeds, "reference")[0] for feeds in images]
    for _ in range(1 + is_cached):
        session = qkit.Session(model)
        for feeds, wanted in zip(images, expected, strict=True):
            assert_same(session.run(None, feeds)[0], wanted)
