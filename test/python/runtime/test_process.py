"""Living in someone's process: forks, pickles, signals and exits."""

import multiprocessing
import operator
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import qkit
from support.checks import assert_same, run
from support.graphs import REPOSITORY, Graph, classifier, floats

# A child that is stuck ends itself after this long.
PATIENCE_SECONDS = 60


@pytest.fixture
def samples(rng):
    return floats(rng, 4, 3, 8, 8)


@pytest.fixture
def model(rng):
    return qkit.load(classifier(rng, ("N", 3, "H", "W")))


def holds_in_a_child(check):
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0
    status = 1
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(PATIENCE_SECONDS)
        status = 0 if check() else 1
    finally:
        os._exit(status)


@contextmanager
def meanwhile(work):
    """Has two other threads call `work(count)` again and again."""
    started, is_over = threading.Semaphore(0), threading.Event()

    def repeat(count):
        started.release()
        while not is_over.is_set():
            work(count := count + 2)

    with ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(repeat, first) for first in range(2)]
        try:
            for _ in futures:
                started.acquire()
            yield
        finally:
            is_over.set()
    for future in futures:
        future.result()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("other_work", ["run", "compile", "quantize"])
def test_a_child_works_whatever_other_threads_were_doing(model, samples, other_work):
    session, statistics = qkit.Session(model, threads=2), qkit.calibrate(model, samples)
    new_shape = samples[:, :, :5]
    expected = [run(model, {"x": x}, "reference")[0] for x in (samples, new_shape)]
    works = {
        "run": lambda _: session.run(None, {"x": samples}),
        "compile": lambda i: session.run(None, {"x": np.ones((1, 3, 8, 9 + i), np.float32)}),
        "quantize": lambda _: qkit.quantize(model, statistics),
    }

    def gives_the_same():
        actual = [session.run(None, {"x": x})[0] for x in (samples, new_shape)]
        return all(map(np.array_equal, actual, expected))

    session.run(None, {"x": samples})
    with meanwhile(works[other_work]):
        for _ in range(3):
            assert holds_in_a_child(gives_the_same)


def test_a_fork_waits_for_the_first_import_of_onnx():
    script = """if True:
        import os, signal, sys, threading, qkit
        thread = threading.Thread(target=qkit.load, args=sys.argv[1:])
        thread.start()
        while "qkit._onnx" not in sys.modules:
            thread.join(0.001)
        if not os.fork():
            signal.alarm(60)
            qkit.load(sys.argv[1])
            os._exit(0)
        assert os.wait()[1] == 0
    """
    network = REPOSITORY / "examples" / "fashion_resnet.onnx"
    subprocess.run([sys.executable, "-c", script, network], check=True)


def test_a_metric_may_fork(model, samples):
    outcomes = []

    def metric(candidate):
        outcomes.append(holds_in_a_child(lambda: run(candidate, {"x": samples})))
        return 1

    qkit.quantize(model, samples, metric=metric, max_drop=0)
    assert outcomes == [True, True]


def test_a_pickled_session_keeps_its_arguments(model, samples):
    session = qkit.Session(model, "generic", threads=3)
    before = len(os.listdir("/proc/self/task"))  # noqa: PTH208
    copy = pickle.loads(pickle.dumps(session))
    assert len(os.listdir("/proc/self/task")) == before + 2  # noqa: PTH208
    assert copy.target == "generic"
    assert_same(copy.run(None, {"x": samples})[0], session.run(None, {"x": samples})[0])


def test_objects_go_to_a_spawned_process_and_back(model, samples, rng):
    statistics, table = qkit.calibrate(model, samples), qkit.Table.quantize(floats(rng, 5, 8), 4)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        session = qkit.Session(pool.submit(qkit.quantize, model, statistics).result())
        [outputs] = pool.submit(session.run, None, {"x": samples}).result()
        rows = pool.submit(operator.methodcaller("dequantize"), table).result()
    assert_same(outputs, run(qkit.quantize(model, statistics), {"x": samples})[0])
    assert_same(rows, table.dequantize())


@contextmanager
def ctrl_c_after(seconds):
    """Expects what Ctrl-C raises, once the process has computed for that long."""
    handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
            yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)


def laborious(rng, batch="N"):
    """Returns a model that does a billion multiplies for each sample of one number."""
    graph = Graph()
    x = graph.op("Expand", graph.input("x", [batch, 1, 1, 1]), [1, 32, 48, 48])
    for _ in range(4):
        x = graph.op("Conv", x, floats(rng, 32, 32, 11, 11) / 60, pads=[5] * 4)
    return qkit.load(graph.model(graph.op("GlobalAveragePool", x)))


# If these were not stopped, they would take hours.
@pytest.mark.parametrize(("target", "batch"), [("cpu", 1_000_000), ("reference", 500)])
def test_ctrl_c_stops_a_run(rng, target, batch):
    session = qkit.Session(laborious(rng), target, threads=2)
    with ctrl_c_after(0.7):
        session.run(None, {"x": np.ones((batch, 1, 1, 1), np.float32)})
    assert session.run(None, {"x": np.ones((0, 1, 1, 1), np.float32)})[0].shape == (0, 32, 1, 1)


def test_a_stopped_run_leaves_no_trace_in_the_next(rng):
    session, x = qkit.Session(laborious(rng), threads=2), floats(rng, 100_000, 1, 1, 1)
    [expected] = session.run(None, {"x": x[:2]})
    with ctrl_c_after(0.05):
        session.run(None, {"x": x[2:]})
    assert_same(session.run(None, {"x": x[:2]})[0], expected)


def test_a_handler_that_returns_lets_the_run_go_on_and_may_use_the_session(rng):
    session, x = qkit.Session(laborious(rng), threads=1), floats(rng, 1, 1, 1, 1)
    [expected], answers = session.run(None, {"x": x}), []
    handler = signal.signal(
        signal.SIGVTALRM, lambda *_: answers.extend(session.run(None, {"x": x}))
    )
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        [actual] = session.run(None, {"x": x.repeat(16, 0)})
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
    assert_same(np.concatenate([actual, *answers]), expected.repeat(17, 0))


@pytest.mark.parametrize("work", ["quantize", "compare"])
def test_ctrl_c_leaves_models_and_statistics_usable(model, rng, work):
    samples = floats(rng, 4, 3, 32, 32)
    statistics = qkit.calibrate(model, samples)
    small = qkit.quantize(model, statistics)
    works = {
        "quantize": lambda: qkit.quantize(model, statistics),
        "compare": lambda: qkit.compare(model, small, samples),
    }
    with ctrl_c_after(0.05):
        while True:
            works[work]()
    assert str(qkit.quantize(model, statistics)) == str(small)


def stops_soon(work):
    start = time.process_time()
    with ctrl_c_after(0.3):
        work()
    return time.process_time() - start < 1.5


def test_ctrl_c_stops_the_folding_of_constants(rng):
    graph = Graph()
    weights = graph.op("MatMul", floats(rng, 4096, 256), floats(rng, 256, 4096))
    proto = graph.model(graph.op("MatMul", graph.input("x", ["N", 4096]), weights))
    assert stops_soon(lambda: qkit.load(proto))


def test_ctrl_c_stops_a_search_for_ranges(rng):
    graph = Graph()
    rows = graph.op("Gather", floats(rng, 200_000, 64), graph.input("i", ["N"], np.int64))
    model = qkit.load(graph.model(rows))
    assert stops_soon(lambda: qkit.quantize(model, embedding_bits=2, embedding_search=True))


def test_a_handler_may_use_the_session_that_is_compiling_or_stop_it(rng):
    graph = Graph()
    x = graph.input("x", ["N", 8, 6, 6])
    for width in range(8, 28):  # Each width needs code of its own.
        x = graph.op("Conv", x, floats(rng, width + 1, width, 3, 3) / 9, pads=[1] * 4)
    model, feeds = qkit.load(graph.model(x)), {"x": floats(rng, 1, 8, 6, 6)}
    session, answers = qkit.Session(model, threads=1), []
    with ctrl_c_after(0.01):
        session.run(None, feeds)
    handler = signal.signal(signal.SIGVTALRM, lambda *_: answers.extend(session.run(None, feeds)))
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
        answers.extend(session.run(None, feeds))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
    assert_same(np.concatenate(answers), run(model, feeds, "reference")[0].repeat(2, 0))


def output_of(script, *arguments):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.check_output(command, text=True, timeout=5 * PATIENCE_SECONDS)


def test_a_process_may_end_while_its_daemon_threads_work(model, tmp_path):
    model.save(tmp_path / "model.qkit")
    script = """
import itertools, sys, threading, numpy, qkit
session, has_run = qkit.Session(sys.argv[1], threads=2), threading.Event()
def serve():
    for size in itertools.count(8):
        session.run(None, {"x": numpy.ones((1, 3, 8, size), "float32")})
        has_run.set()
for _ in range(2):
    threading.Thread(target=serve, daemon=True).start()
print(has_run.wait())
"""
    assert output_of(script, tmp_path / "model.qkit") == "True\n"
