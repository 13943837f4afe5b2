"""Session's interface, and what it says about wrong arguments."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest

import qkit
from support.checks import assert_close, assert_same, run, run_everywhere, run_onnxruntime
from support.graphs import FASHION_RESNET, Graph, classifier, codes, floats, sum_and_positive

A = np.float32([[1, -2, 3], [-4, 5, -6]])
B = np.ones((2, 3), np.float32)


@pytest.fixture(scope="module")
def session():
    return qkit.Session(sum_and_positive())


def described(ports):
    return [(port.name, port.shape, port.type) for port in ports]


def test_ports_are_described_as_by_onnxruntime():
    ours, theirs = qkit.Session(FASHION_RESNET), onnxruntime.InferenceSession(FASHION_RESNET)
    assert described(ours.get_inputs()) == described(theirs.get_inputs())
    assert described(ours.get_outputs()) == described(theirs.get_outputs())


def test_integer_ports_and_unnamed_dimensions():
    graph = Graph()
    y = graph.dequantize(graph.input("x", [None, "length", -1, 2], np.uint8), codes(1))
    session = qkit.Session(graph.model(graph.quantize(y, codes(2, 0, np.int8))))
    assert described(session.get_inputs()) == [("x", [None, "length", None, 2], "tensor(uint8)")]
    assert session.get_outputs()[0].type == "tensor(int8)"


def test_cpu_stands_for_a_real_target(session):
    assert session.target not in ("cpu", "reference")
    assert qkit.Session(FASHION_RESNET, session.target).target == session.target


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (None, [A + B, A.clip(0)]),
        ([], [A + B, A.clip(0)]),
        (["positive"], [A.clip(0)]),
        (("positive", "sum"), [A.clip(0), A + B]),
    ],
)
def test_choosing_outputs(session, names, expected):
    np.testing.assert_array_equal(session.run(names, {"b": B, "a": A}), expected, strict=True)


def test_outputs_belong_to_the_caller(session):
    first, _ = session.run(None, {"a": A, "b": B})
    session.run(None, {"a": B, "b": B})
    first += 1
    assert_same(first, A + B + 1)


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "a",
    [
        pytest.param(np.asfortranarray(A), id="column-major"),
        pytest.param(A.repeat(2, axis=1)[::-1, ::2], id="strided"),
        pytest.param(np.broadcast_to(A[0], A.shape), id="broadcast"),
        pytest.param(np.frombuffer(A.tobytes(), A.dtype).reshape(A.shape), id="read-only"),
        pytest.param(misaligned(A), id="misaligned"),
        pytest.param(A.astype(A.dtype.newbyteorder()), id="byte-swapped"),
    ],
)
def test_any_memory_layout(session, a):
    assert_same(session.run(["sum"], {"a": a, "b": B})[0], a + B)


@pytest.mark.parametrize(
    ("names", "feeds", "message"),
    [
        (None, {"a": A, "c": B}, "no input 'c'; the model's inputs are 'a', 'b'"),
        (None, {"a": A, "b": B, "c": B}, "no input 'c'"),
        (None, {"a": A}, "input 'b' is missing"),
        (None, A, "expected a dict of arrays"),
        (None, {"a": None, "b": B}, "'a' takes .*, but got NoneType"),
        (None, {"a": A, "b": B.astype(np.float64)}, "'b' takes float32, but got float64"),
        (None, {"a": A.astype(object), "b": B}, "'a' takes float32, but got object"),
        (None, {"a": A[0], "b": B}, "'a'"),
        (None, {"a": A, "b": np.ones((2, 4), np.float32)}, "'b'.*4"),
        (None, {"a": A, "b": np.ones((5, 3), np.float32)}, "5"),
        (["total"], {"a": A, "b": B}, "no output 'total'; .* are 'sum', 'positive'"),
        ("sum", {"a": A, "b": B}, "must be a list of names"),
    ],
)
def test_a_wrong_call_gives_an_error_and_does_no_harm(session, names, feeds, message):
    with pytest.raises(qkit.Error, match=message):
        session.run(names, feeds)
    assert_same(session.run(None, {"a": A, "b": B})[0], A + B)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "abacus"}, "abacus"),
        ({"target": ["CPUExecutionProvider"]}, "target must be a name"),
        ({"threads": 0}, "threads must be a positive integer"),
        ({"target": "\ud800"}, "target must be valid Unicode"),
        ({"threads": 1025}, "threads must be a positive integer up to 1024"),
        ({"threads": 10**5000}, "threads must be .* but is a huge int"),
        ({"threads": 1.5}, "threads must be a positive integer"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(qkit.Error, match=message):
        qkit.Session(FASHION_RESNET, **options)


def test_an_image_too_small_for_its_window(rng):
    graph = Graph()
    x = graph.input("x", [1, 1, "H", "W"])
    model = graph.model(graph.op("MaxPool", x, kernel_shape=[3, 3], name="wide_pool"))
    with pytest.raises(qkit.Error, match="wide_pool"):
        run(model, {"x": floats(rng, 1, 1, 2, 2)})


def test_concurrent_runs(rng):
    """The first runs also race to compile, for two image sizes."""
    model = qkit.quantize(classifier(rng, ("N", 3, "H", "W")), floats(rng, 4, 3, 8, 8))
    batches = [floats(rng, 1 + index % 3, 3, 16, 12 + index % 2) for index in range(6)]
    expected = [run(model, {"x": batch}, "reference")[0] for batch in batches]

    session = qkit.Session(model, threads=2)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda batch: session.run(None, {"x": batch})[0], batches * 50))
    for actual, wanted in zip(results, expected * 50, strict=True):
        assert_same(actual, wanted)


@pytest.mark.parametrize("batch", [3, "N"])
def test_a_model_of_so_many_kernels_that_its_entry_is_split(rng, batch):
    graph = Graph()
    y = graph.input("x", [batch, 4])
    for _ in range(150):
        y = graph.op("MatMul", y, np.linalg.qr(floats(rng, 4, 4))[0])
    model, feeds = graph.model(y), {"x": floats(rng, 3, 4)}
    assert_close(run_everywhere(model, feeds)[0], run_onnxruntime(model, feeds)[0])
