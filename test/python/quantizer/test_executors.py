"""Calibrating on threads, processes and a Dask cluster."""

import multiprocessing
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import qkit
from support.checks import saved_bytes
from support.graphs import classifier, floats


def dask_client():
    distributed = pytest.importorskip("distributed")
    return distributed.Client(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # Its HTTP server always listens.
    )


EXECUTORS = {
    "threads": lambda: ThreadPoolExecutor(2),
    "processes": lambda: ProcessPoolExecutor(2, multiprocessing.get_context("spawn")),
    "dask": dask_client,
}


@pytest.fixture(scope="module", params=EXECUTORS)
def executor(request):
    with EXECUTORS[request.param]() as executor:
        yield executor


@pytest.fixture
def model(rng):
    return qkit.load(classifier(rng))


@pytest.fixture
def samples(rng):
    return floats(rng, 300, 3, 8, 8)


@pytest.mark.parametrize("batch", ["N", 7])
def test_the_statistics_are_the_same_bytes(rng, executor, samples, tmp_path, batch):
    model = qkit.load(classifier(rng, (batch, 3, 8, 8)))
    spread = qkit.calibrate(model, iter(samples), executor)
    assert saved_bytes(spread, tmp_path) == saved_bytes(qkit.calibrate(model, samples), tmp_path)


@pytest.mark.parametrize("batch", ["N", 7])
def test_an_error_names_the_first_bad_sample_and_does_no_harm(rng, executor, samples, batch):
    model = qkit.load(classifier(rng, (batch, 3, 8, 8)))
    damaged = samples.copy()
    damaged[[157, 161, 290], 0, 0, 0] = np.nan
    with pytest.raises(qkit.Error, match=r"'x'.* sample 157\b"):
        qkit.calibrate(model, damaged, executor)
    assert qkit.calibrate(model, samples[:70], executor).samples == 70


def test_no_samples(executor, model):
    with pytest.raises(qkit.Error, match="no samples"):
        qkit.calibrate(model, [], executor)


class RecordingExecutor(Executor):
    """Gives each task to the next of its workers, and counts the tasks that carry `payload`."""

    def __init__(self, workers, payload):
        self.workers, self.payload = workers, payload
        self.tasks = self.payloads = 0

    def submit(self, function, *arguments):
        self.tasks += 1
        self.payloads += self.payload in arguments
        future = Future()
        worker = self.workers[self.tasks % len(self.workers)]
        future.set_result(worker.submit(function, *arguments).result())
        return future


def test_workers_that_join_late_get_the_model_and_keep_it(rng, model, tmp_path, monkeypatch):
    samples = floats(rng, 1000, 3, 8, 8)
    expected = saved_bytes(qkit.calibrate(model, samples), tmp_path)

    compiled, calibrator = [], qkit._native.Calibrator
    monkeypatch.setattr(
        qkit._native, "Calibrator", lambda *given: compiled.append(1) or calibrator(*given)
    )
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        executor = RecordingExecutor([first, second], saved_bytes(model, tmp_path))
        assert saved_bytes(qkit.calibrate(model, samples, executor), tmp_path) == expected
    assert len(compiled) == 2
    assert 2 <= executor.payloads < executor.tasks / 5


def test_the_data_is_not_read_far_ahead(model, samples):
    stream = iter([np.full_like(samples[0], np.nan), *samples, *samples, *samples])
    with ThreadPoolExecutor(2) as executor, pytest.raises(qkit.Error, match="sample 0"):
        qkit.calibrate(model, stream, executor)
    assert len(list(stream)) > 2 * len(samples)


@pytest.mark.parametrize("wrong", [4, "threads", ThreadPoolExecutor])
def test_a_wrong_executor(model, samples, wrong):
    with pytest.raises(qkit.Error, match="executor must be"):
        qkit.calibrate(model, samples, wrong)


def test_an_executor_that_was_shut_down(model, samples):
    executor = ThreadPoolExecutor(1)
    executor.shutdown()
    with pytest.raises(qkit.Error, match="the executor takes no work"):
        qkit.calibrate(model, samples, executor)
