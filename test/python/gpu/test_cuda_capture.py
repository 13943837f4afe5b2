"""A run in the caller's CUDA graph, and the order of work on several streams."""

import gc
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import qkit
from qkit import DeviceArray
from support import gpus
from support.checks import assert_same, run
from support.foreign_arrays import ForeignArray, address_of
from support.graphs import Graph, floats, single_op
from support.networks import small_residual


@pytest.fixture
def residual(rng):
    return qkit.load(small_residual(rng))


def use_the_gpu():
    """That releases what the graphs which have ended had kept."""
    DeviceArray(np.zeros(1))


@pytest.fixture
def stream():
    with gpus.new_stream() as handle:
        yield handle
    use_the_gpu()


def overwrite(array, values, stream):
    where, size = address_of(array), values.nbytes
    gpus.call_in_context("cuMemcpyHtoDAsync_v2", where, values.ctypes.data, size, stream)


@pytest.mark.parametrize("target", gpus.list_targets())
@pytest.mark.parametrize("has_run", [False, True])
def test_a_graph_replays_a_run_and_outlives_the_session(rng, residual, stream, target, has_run):
    x, y = DeviceArray(floats(rng, 2, 3, 8, 8)), DeviceArray(floats(rng, 2, 10))
    sessions, before = [qkit.Session(residual, target)], y.numpy()
    if has_run:
        sessions[0].run(None, {"x": x})

    def queue():
        sessions.pop().run_on_device(None, {"x": x}, outputs={"logits": y}, stream=stream)

    with gpus.capture(stream, queue) as replay:
        gc.collect()
        assert_same(y.numpy(), before)
        for values in floats(rng, 2, 2, 3, 8, 8):
            overwrite(x, values, stream)
            replay()
            assert_same(y.numpy(), run(residual, {"x": values}, "reference")[0])


def test_a_captured_run_may_make_its_outputs_and_take_any_address(rng, residual, stream):
    session, values, results = qkit.Session(residual, "cuda"), floats(rng, 3, 3, 8, 8), []
    feed = {"x": ForeignArray(values, offset=1)}
    with gpus.capture(
        stream, lambda: results.extend(session.run_on_device(None, feed, stream=stream))
    ) as replay:
        session.run(None, {"x": -values})
        replay()
        assert_same(results[0].numpy(), run(residual, {"x": values}, "reference")[0])


def test_what_cannot_be_captured(rng, stream):
    graph, table = Graph(), floats(rng, 10, 4)
    model = graph.model(graph.op("Gather", table, graph.input("x", ["N"], np.int64)))
    session, results = qkit.Session(model, "cuda"), []

    def capture(x, **options):
        return gpus.capture(
            stream,
            lambda: results.extend(session.run_on_device(None, {"x": x}, stream=stream, **options)),
        )

    indices = DeviceArray(np.int64([9, 0]))
    with pytest.raises(qkit.Error, match="all its arrays on the GPU"), capture(indices.numpy()):
        pass
    with pytest.raises(qkit.Error, match="pass check=False"), capture(indices):
        pass
    with capture(indices, check=False) as replay:
        replay()
        assert_same(results[0].numpy(), table[[9, 0]])
        overwrite(indices, np.int64([1 << 40, 0]), stream)
        replay()


def test_the_end_of_a_graph_frees_what_it_kept(mock, rng, residual):
    def queue():
        x = DeviceArray(floats(rng, 2, 3, 8, 8))
        qkit.Session(residual, "cuda").run_on_device(None, {"x": x}, stream=stream)

    with gpus.new_stream() as stream, gpus.capture(stream, queue) as replay:
        replay()
        assert mock.count_live("module") == 1
    use_the_gpu()
    assert mock.held() == {}


def test_memory_is_freed_after_its_work_without_a_wait(record, rng, residual):
    session, x = qkit.Session(residual, "cuda"), floats(rng, 2, 3, 8, 8)
    with gpus.new_stream() as stream:
        feed = {"x": DeviceArray(x)}
        (y,) = session.run_on_device(None, feed, stream=stream)
        names = [call.name for call in record(feed.clear)]
        assert names == ["cuMemFreeAsync"]
        assert_same(y.numpy(), run(residual, {"x": x}, "reference")[0])


def test_a_write_waits_for_a_read_on_another_stream(stream):
    ones = np.ones((2, 3), np.float32)
    first, second = (qkit.Session(single_op("Neg", ones), "cuda") for _ in range(2))
    x, outputs = DeviceArray(ones), second.get_outputs()
    (y,) = first.run_on_device(None, {"x": x}, stream=stream)
    with gpus.new_stream() as other:
        feed = {"x": DeviceArray(5 * ones)}
        second.run_on_device(None, feed, outputs={outputs[0].name: x}, stream=other)
    assert_same(y.numpy(), -ones)
    assert_same(x.numpy(), -5 * ones)


def test_a_run_waits_for_a_consumers_write(stream):
    ones = np.ones((2, 3), np.float32)
    session, x, sevens = (
        qkit.Session(single_op("Neg", ones), "cuda"),
        *map(DeviceArray, [ones, 7 * ones]),
    )
    capsule = x.__dlpack__(stream=stream)
    places = address_of(x), address_of(sevens)
    gpus.call_in_context("cuMemcpyDtoDAsync_v2", *places, ones.nbytes, stream)
    assert_same(session.run(None, {"x": x})[0], -7 * ones)
    del capsule


def test_a_loan_keeps_the_stream_of_cupys_alive(monkeypatch, stream):
    class Stream:
        ptr = stream

    streams = [Stream()]
    cupy = SimpleNamespace(cuda=SimpleNamespace(get_current_stream=streams.pop))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    watched = weakref.ref(streams[0])
    capsule = DeviceArray(np.zeros(1)).__dlpack__(stream=stream)
    assert watched() is not None
    del capsule
    assert watched() is None
