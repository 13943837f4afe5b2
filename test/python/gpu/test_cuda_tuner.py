"""Every schedule that the tuner may choose gives the interpreter's bytes."""

import os
import re

import pytest

import qkit
from qkit._check_models import CASES
from support import gpus
from support.checks import assert_same, run

# No layer's list is longer than the first. The second is the default of `tune`.
TRIALS = 600 if "QKIT_ALL_SCHEDULES" in os.environ else 12


def check_trials(rng, case, target):
    """The tuner fails if a trial's outputs differ from the first one's."""
    model, feed = CASES[case](rng)
    session = qkit.Session(model, target)
    session.tune(feed, trials=TRIALS)
    assert_same(session.run(None, feed)[0], run(model, feed, "reference")[0])


@pytest.mark.parametrize("target", gpus.list_targets())
@pytest.mark.parametrize("case", ["int8", "int16", "4-bit", "binary"])
def test_each_trial(rng, case, target):
    check_trials(rng, case, target)


def test_each_trial_of_bits_as_bytes(rng, mock):
    mock.set_compute_capability(10, 0)
    check_trials(rng, "binary", "cuda")
    assert set(re.findall(r"mma\.sync\S*\.(\w+)\.\w+\.s32", mock.last_module())) == {"u8"}


def test_tuning_changes_no_output_and_the_cache_keeps_it(rng, tmp_path, monkeypatch, mock):
    monkeypatch.setenv("QKIT_CACHE_DIR", str(tmp_path))
    model, feed = CASES["int8"](rng)
    (expected,) = run(model, feed, "reference")

    def load_kernels():
        assert_same(run(model, feed, "cuda")[0], expected)
        return mock.last_module()

    untuned = load_kernels()
    session = qkit.Session(model, "cuda")
    tuning = session.tune(feed, trials=6)
    tuned = mock.last_module()
    assert tuning.layers == 5
    assert 0 < tuning.seconds_after <= tuning.seconds_before
    assert (tuned != untuned) == (tuning.changed_layers > 0)
    assert_same(session.run(None, feed)[0], expected)
    assert load_kernels() == tuned


def test_what_cannot_be_tuned(rng):
    model, feed = CASES["binary"](rng)
    with pytest.raises(qkit.Error, match="tuning needs target 'cuda'"):
        qkit.Session(model).tune(feed)
    with pytest.raises(qkit.Error, match="empty batch"):
        qkit.Session(model, "cuda").tune({"x": feed["x"][:0]})
    with pytest.raises(qkit.Error, match="trials"):
        qkit.Session(model, "cuda").tune(feed, trials=0)
