"""Long work shows progress at a terminal, and Ctrl-C stops it."""

import io
import itertools
import signal

import pytest

import qkit
from support.graphs import classifier, floats
from support.terminals import Terminal, written_to


@pytest.fixture
def model(rng):
    return qkit.load(classifier(rng))


@pytest.fixture
def samples(rng):
    return floats(rng, 12, 3, 8, 8)


def test_long_work_shows_its_stages_and_then_clears_the_line(model, samples, monkeypatch):
    def work():
        qkit.compare(model, qkit.quantize(model, samples), samples)

    text = written_to(Terminal(), monkeypatch, 2, work)
    stages = {line.partition(":")[0] for line in text.split("\r") if line.strip()}
    assert stages > {"calibrating", "comparing"}
    assert "1/12" in text
    assert text.endswith(" \r")
    assert "\n" not in text


@pytest.mark.parametrize(("stream", "seconds"), [(Terminal, 0.01), (io.StringIO, 2)])
def test_short_or_unwatched_work_is_silent(model, samples, monkeypatch, stream, seconds):
    assert not written_to(stream(), monkeypatch, seconds, lambda: qkit.calibrate(model, samples))


def test_ctrl_c_stops_calibration(model, samples):
    # This raises what Ctrl-C does, once the process has computed for a moment.
    handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
            qkit.calibrate(model, itertools.repeat(samples, 10_000))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)


def test_ctrl_c_stops_quantization_at_its_next_report(model, samples, monkeypatch):
    statistics, reports = qkit.calibrate(model, samples), []

    def interrupted(*report):
        reports.append(report)
        raise KeyboardInterrupt

    monkeypatch.setattr("qkit._progress.Progress.show", interrupted)
    with pytest.raises(KeyboardInterrupt):
        qkit.quantize(model, statistics)
    assert len(reports) == 1
