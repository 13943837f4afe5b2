"""Files that an earlier qkit stored, one for each version of each format. They never change."""

from pathlib import Path

import numpy as np
import pytest
from checks import assert_same, run

import qkit

SAMPLES = Path(__file__).parent / "samples"


@pytest.mark.parametrize("target", ["reference", "generic", "cpu"])
def test_a_model_of_version_1_gives_the_bytes_that_it_gave(target):
    with np.load(SAMPLES / "run.npz") as stored:
        [actual] = run(qkit.load(SAMPLES / "model-1.qkit"), {"x": stored["x"]}, target)
        assert_same(actual, stored["logits"])


def test_statistics_of_version_1_open_whole():
    statistics = qkit.Statistics.load(SAMPLES / "statistics-1.qstats")
    with np.load(SAMPLES / "run.npz") as stored:
        x = stored["x"]
    assert (statistics.samples, statistics.ranges["x"]) == (len(x), (x.min(), x.max()))
    assert qkit.quantize(SAMPLES / "float-1.qkit", statistics).int8_share == 1
