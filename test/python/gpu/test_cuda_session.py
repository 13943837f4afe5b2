"""Sessions on cuda, with arrays on the host and on the GPU. A real GPU runs these if it can."""

import os
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import qkit
from qkit import DeviceArray
from support import gpus
from support.checks import PLAIN, assert_same, run
from support.foreign_arrays import IS_COPIED, ForeignArray, address_of, flags_of
from support.graphs import Graph, codes, floats, integers, single_op, sum_and_positive
from support.networks import IMAGE, resnet50, small_residual

A = np.float32([[1, -2, 3], [-4, 5, -6]])
B = np.ones((2, 3), np.float32)


@pytest.fixture(scope="module")
def session():
    return qkit.Session(sum_and_positive(), "cuda")


@pytest.fixture
def residual(rng):
    return qkit.load(small_residual(rng))


def interpret(model, x):
    return run(model, {"x": x}, "reference")[0]


def test_a_real_gpu_runs_resnet50(rng):
    if gpus.is_emulator(os.environ[gpus.VARIABLE]):
        pytest.skip("no real GPU was used: every run on cuda was in the emulator")
    x = floats(rng, 5, *IMAGE)
    model = qkit.quantize(resnet50(rng), x, **PLAIN)
    assert_same(run(model, {"x": x}, "cuda")[0], run(model, {"x": x})[0])


def test_every_class_of_batch_size(rng, residual):
    """The sizes grow and shrink, within a class and across them."""
    x = floats(rng, 65, 3, 8, 8)
    expected, session = interpret(residual, x), qkit.Session(residual, "cuda")
    for size in [1, 2, 4, 3, 5, 16, 17, 65, 0, 1, 7]:
        assert_same(session.run(None, {"x": x[:size]})[0], expected[:size], f"batch {size}")


@pytest.mark.parametrize("size", [2, 3, 4, 7])
def test_chunks(rng, residual, load_mlir, size):
    text = str(residual).replace(" {\n    %", " attributes {qkit.chunk = 3} {\n    %", 1)
    assert "qkit.chunk" in text
    x = floats(rng, size, 3, 8, 8)
    assert_same(run(load_mlir(text), {"x": x}, "cuda")[0], interpret(residual, x))


def test_threads_share_a_session(rng, residual):
    """The first runs also race to compile."""
    batches = [floats(rng, 1 + index % 3, 3, 8, 8) for index in range(6)]
    expected = [interpret(residual, x) for x in batches]
    session = qkit.Session(residual, "cuda")

    def run_on_host(x):
        return session.run(None, {"x": x})[0]

    def run_on_own_stream(x):
        with gpus.new_stream() as stream:
            return session.run_on_device(None, {"x": DeviceArray(x)}, stream=stream)[0].numpy()

    with ThreadPoolExecutor(4) as pool:
        for work in run_on_host, run_on_own_stream:
            for actual, wanted in zip(pool.map(work, batches * 4), expected * 4, strict=True):
                assert_same(actual, wanted)


def test_calls_that_are_in_flight_together(rng, residual):
    """No call may overwrite the input, the workspace or the graph of one that has yet to run."""
    batches = [floats(rng, size, 3, 8, 8) for size in (2, 2, 4, 3, 2, 2)]
    expected = [interpret(residual, x) for x in batches]
    outputs = [DeviceArray(np.zeros_like(y)) for y in expected]
    session = qkit.Session(residual, "cuda")
    with gpus.new_stream() as first, gpus.new_stream() as second:
        streams = [first, first, second, first, second, None]
        for x, y, stream in zip(batches, outputs, streams, strict=True):
            session.run_on_device(None, {"x": x}, outputs={"logits": y}, stream=stream)
            x[...] = 0  # A host array is the caller's again once the call returns.
        for y, wanted in zip(outputs, expected, strict=True):
            assert_same(y.numpy(), wanted)


def test_a_result_goes_on_to_another_stream(session):
    reader = qkit.Session(single_op("Relu", A), "cuda")
    reader.run(None, {"x": DeviceArray(A)})  # Setting up would wait for the device.
    with gpus.new_stream() as stream:
        total, _ = session.run_on_device(None, {"a": A, "b": B}, stream=stream)
        assert_same(reader.run(None, {"x": total})[0], (A + B).clip(0))


@pytest.mark.parametrize(
    "array",
    [
        pytest.param(A, id="float32"),
        pytest.param(np.int64([[-(2**63), 7]]), id="int64"),
        pytest.param(np.float16([1.5]), id="float16"),
        pytest.param(np.uint8(7), id="scalar"),
        pytest.param(np.zeros((0, 3), np.int32), id="empty"),
        pytest.param(A.T, id="column-major"),
        pytest.param(A.astype(A.dtype.newbyteorder()), id="byte-swapped"),
    ],
)
def test_a_device_array_holds_a_copy(array):
    expected = np.array(array, array.dtype.name)
    copy = DeviceArray(array)
    assert (copy.shape, copy.dtype) == (expected.shape, expected.dtype)
    assert_same(copy.numpy(), expected)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([1.0], "NumPy array, but got list"),
        (np.array(["text"]), "cannot hold str"),
        (np.array([None]), "cannot hold object"),
        (np.complex64([1]), "cannot hold complex64"),
        (np.uint64([1]), "element type that is not supported"),
    ],
)
def test_what_a_device_array_cannot_hold(value, message):
    with pytest.raises(qkit.Error, match=message):
        DeviceArray(value)


@pytest.mark.parametrize("convert", [np.asarray, np.array, np.float32, np.sum, A.__add__])
def test_numpy_does_not_take_a_device_array(convert):
    with pytest.raises(qkit.Error, match=r"use \.numpy\(\)"):
        convert(DeviceArray(A))


def test_a_device_array_as_other_libraries_see_it():
    array = DeviceArray(A)
    assert repr(array) == "<qkit.DeviceArray of float32[2, 3]>"
    assert array.__dlpack_device__() == (2, 0)
    assert '"dltensor"' in repr(array.__dlpack__())
    versioned = array.__dlpack__(stream=1, max_version=(1, 0), dl_device=(2, 0), copy=False)
    assert '"dltensor_versioned"' in repr(versioned)
    assert flags_of(versioned) == 0
    for request in {"dl_device": (2, 1)}, {"dl_device": (1, 0), "copy": False}:
        with pytest.raises(BufferError, match="shared on its GPU, or else copied"):
            array.__dlpack__(**request)


def test_a_consumer_may_ask_for_a_copy(session):
    array = DeviceArray(A)
    assert_same(np.from_dlpack(array, device="cpu"), A)

    class Copy:
        capsule = array.__dlpack__(max_version=(1, 0), copy=True)
        __dlpack_device__ = array.__dlpack_device__

        def __dlpack__(self, **_):
            return self.capsule

    assert flags_of(Copy.capsule) == IS_COPIED
    session.run_on_device(["sum"], {"a": B, "b": B}, outputs={"sum": array})
    assert_same(session.run(["sum"], {"a": Copy(), "b": B})[0], A + B)


@pytest.mark.parametrize("a", [np.array, DeviceArray, ForeignArray])
@pytest.mark.parametrize("b", [np.asfortranarray, DeviceArray])
def test_inputs_on_either_side(session, a, b):
    feeds = {"a": a(A), "b": b(B)}
    np.testing.assert_array_equal(session.run(None, feeds), [A + B, A.clip(0)], strict=True)
    positive, total = session.run_on_device(["positive", "sum"], feeds)
    assert_same(positive.numpy(), A.clip(0))
    assert_same(total.numpy(), A + B)


@pytest.mark.parametrize("names", [["sum"], ["sum", "positive"]])
def test_outputs_are_written_in_place(session, names):
    given = {name: DeviceArray(np.zeros_like(A)) for name in names}
    address = address_of(given["sum"])
    total, positive = session.run_on_device(None, {"a": A, "b": B}, outputs=given)
    assert total is given["sum"]
    assert address_of(total) == address
    assert_same(total.numpy(), A + B)
    assert_same(positive.numpy(), A.clip(0))


def test_an_empty_batch_on_the_gpu(session):
    [total] = session.run_on_device(["sum"], {"a": DeviceArray(A[:0]), "b": DeviceArray(B[:0])})
    assert_same(total.numpy(), A[:0])


@pytest.mark.parametrize("offset", [0, 1, 2, 4, 8])
def test_arrays_at_any_alignment(rng, offset):
    """Kernels read and write these bytes several at a time."""
    graph, meaning = Graph(), codes(1, 114)
    rows = graph.dequantize(graph.input("x", ["N", 64], np.uint8), meaning)
    weights = graph.dequantize(integers(rng, np.int8, 64, 32), codes(2**-10, 0, np.int8))
    graph.quantize(graph.op("MatMul", rows, weights), meaning, output="y")
    model, x = qkit.load(graph.model("y")), integers(rng, np.uint8, 5, 64)

    y = ForeignArray(np.zeros((5, 32), np.uint8), offset)
    qkit.Session(model, "cuda").run_on_device(
        None, {"x": ForeignArray(x, offset)}, outputs={"y": y}
    )
    assert_same(y.numpy(), interpret(model, x))


def test_floats_at_any_alignment(rng, residual):
    x, session = floats(rng, 3, 3, 8, 8), qkit.Session(residual, "cuda")
    for offset in 0, 1, 2, 0:
        y = ForeignArray(np.zeros((3, 10), np.float32), offset)
        session.run_on_device(None, {"x": ForeignArray(x, offset)}, outputs={"logits": y})
        assert_same(y.numpy(), interpret(residual, x))


class ProtocolStream(SimpleNamespace):
    def __cuda_stream__(self):
        return 0, self.handle


@pytest.mark.parametrize(
    "wrap",
    [
        pytest.param(int, id="handle"),
        pytest.param(lambda handle: ProtocolStream(handle=handle), id="protocol"),
        pytest.param(lambda handle: SimpleNamespace(cuda_stream=handle), id="torch"),
        pytest.param(lambda handle: SimpleNamespace(ptr=handle), id="cupy"),
    ],
)
def test_producers_are_told_the_stream(session, wrap):
    with gpus.new_stream() as own:
        for handle, told in (own, own), (0, 1), (1, 1), (2, 2):
            a, total = ForeignArray(A), ForeignArray(B)
            feeds, outputs = {"a": a, "b": B}, {"sum": total}
            session.run_on_device(None, feeds, outputs=outputs, stream=wrap(handle))
            assert set(a.streams) == set(total.streams) == {told}
            assert_same(total.numpy(), A + B)


class UnwillingArray(ForeignArray):
    def __dlpack__(self, *, stream=None):
        raise BufferError("it requires a gradient")


WRONG_ARRAYS = {
    "on the CPU": (lambda: ForeignArray(A, device=(1, 0)), "device 0, but is on the CPU"),
    "on another GPU": (lambda: ForeignArray(A, device=(2, 1)), "but is on CUDA device 1"),
    "on ROCm": (lambda: ForeignArray(A, device=(10, 0)), "a DLPack device of type 10"),
    "unwilling": (lambda: UnwillingArray(A), "cannot be shared through DLPack: it requires"),
    "float64": (lambda: ForeignArray(np.float64(A)), "float32.*float64"),
    "complex": (lambda: ForeignArray(np.complex64(A)), "element type"),
    "wider": (lambda: ForeignArray(np.ones((2, 4), np.float32)), r"\[2, 4\]"),
    "flat": (lambda: ForeignArray(A.ravel()), r"\[6\]"),
    "transposed": (lambda: ForeignArray(A.T.copy(), view=np.transpose), "contiguous"),
    "sliced": (lambda: ForeignArray(A.repeat(2, 0), view=lambda a: a[::2]), "contiguous"),
}


@pytest.mark.parametrize("kind", WRONG_ARRAYS)
def test_a_wrong_array(session, kind):
    make, message = WRONG_ARRAYS[kind]
    for method in session.run, session.run_on_device:
        with pytest.raises(qkit.Error, match=f"input 'b'.*({message})"):
            method(None, {"a": A, "b": make()})
    with pytest.raises(qkit.Error, match=f"output 'positive'.*({message})"):
        session.run_on_device(None, {"a": A, "b": B}, outputs={"positive": make()})
    assert_same(session.run(None, {"a": A, "b": B})[0], A + B)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_feed": {"a": A}}, "input 'b' is missing"),
        ({"output_names": ["total"]}, "no output 'total'"),
        ({"outputs": {"total": A}}, "no output 'total'"),
        ({"outputs": {"sum": A}}, "output 'sum' must be on CUDA device 0, but is on the CPU"),
        ({"outputs": [A]}, "outputs must be a dict"),
        ({"stream": -1}, "stream must be a CUDA stream, .* but is -1"),
        ({"stream": 2**64}, "stream must be"),
        ({"stream": True}, "stream must be"),
        ({"stream": "default"}, "stream must be"),
    ],
)
def test_a_wrong_call(session, options, message):
    with pytest.raises(qkit.Error, match=message):
        session.run_on_device(**{"output_names": None, "input_feed": {"a": A, "b": B}} | options)


def test_an_output_for_another_batch_size(session):
    with pytest.raises(qkit.Error, match=r"output 'sum'.*\[2, 3\].*\[1, 3\]"):
        session.run_on_device(None, {"a": A, "b": B}, outputs={"sum": DeviceArray(A[:1])})


def test_an_output_may_not_overlap_another_array(session):
    shared = DeviceArray(A)
    with pytest.raises(qkit.Error, match="output 'sum' shares memory"):
        session.run_on_device(None, {"a": shared, "b": B}, outputs={"sum": shared})
    with pytest.raises(qkit.Error, match="output 'positive' shares memory"):
        session.run_on_device(None, {"a": A, "b": B}, outputs={"sum": shared, "positive": shared})


def test_other_targets_take_no_arrays_on_the_gpu(rng, residual):
    session, x = qkit.Session(residual, "generic"), floats(rng, 1, 3, 8, 8)
    with pytest.raises(qkit.Error, match="needs the target 'cuda', but this is 'generic'"):
        session.run_on_device(None, {"x": x})
    with pytest.raises(qkit.Error, match="takes a NumPy array or a list, but got DeviceArray"):
        session.run(None, {"x": DeviceArray(x)})


def test_a_wrong_index_on_the_gpu(rng):
    graph, table = Graph(), floats(rng, 10, 4)
    model = graph.model(graph.op("Gather", table, graph.input("x", ["N"], np.int64)))
    session = qkit.Session(model, "cuda")
    with pytest.raises(qkit.Error, match="index 4294967297 at position 1"):
        session.run_on_device(None, {"x": DeviceArray(np.int64([0, 2**32 + 1, 10]))})
    [rows] = session.run_on_device(None, {"x": DeviceArray(np.int64([0, 9, -1]))})
    assert_same(rows.numpy(), table[[0, 9, -1]])
