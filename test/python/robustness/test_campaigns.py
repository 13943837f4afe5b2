"""The first cases of each campaign, and that a campaign would notice a failure."""

import ctypes
import itertools
import subprocess
import sys
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import pytest

from support.caps import MOST_BYTES, CappedWorker


@pytest.mark.parametrize(
    ("campaign", "count", "outcomes"),
    [
        ("mutations", 200, ["refused by load", "ran"]),
        ("graphs", 10, ["generic"]),
        ("guards", 3, ["3 stayed in bounds"]),
        ("sequences", 12, ["compiled once for generic", "compiled once for cuda"]),
        ("streams", 10, ["one program", "stages"]),
        ("data", 1000, ["read", "refused"]),
    ],
)
def test_no_case_fails(campaign, count, outcomes):
    command = [sys.executable, Path(__file__).parents[1] / "campaigns.py", campaign, str(count)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert all(outcome in result.stdout for outcome in outcomes)


def spin():
    for _ in itertools.count():
        pass


def test_a_worker_reports_a_crash_a_hang_and_a_want_of_memory():
    with CappedWorker(seconds=0.2) as worker:
        with pytest.raises(BrokenProcessPool):
            worker.call(ctypes.string_at, 0)
        with pytest.raises(BrokenProcessPool):
            worker.call(spin)
        with pytest.raises(MemoryError):
            worker.call(bytearray, MOST_BYTES)
        assert worker.call(abs, -1) == 1
