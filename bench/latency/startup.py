"""Times the first result of a fresh process, with an empty and a warm cache of compiled code."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import qkit
from bench import cache, sessions, timing
from bench.latency import first_result
from bench.latency.results import Startup
from bench.latency.workloads import Workload

TRIALS = 3


def measure(workload: Workload, target: str) -> Startup:
    batch = workload.samples[:1]
    expected = sessions.logits(qkit.Session(workload.int8_model, target), batch).tobytes()
    timing.wait_until_idle()
    cold, warm = [], []
    for _ in range(TRIALS):
        with tempfile.TemporaryDirectory() as scratch:
            input_file, folder = Path(scratch) / "input.npy", Path(scratch) / "cache"
            np.save(input_file, batch)
            cold.append(_first_result(workload.int8_file, input_file, target, folder))
            warm.append(_first_result(workload.int8_file, input_file, target, folder))
            cache_bytes = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    return Startup(
        model=workload.name,
        cold_seconds=statistics.median(seconds for seconds, _ in cold),
        warm_seconds=statistics.median(seconds for seconds, _ in warm),
        cache_bytes=cache_bytes,
        is_exact=all(output == expected for _, output in cold + warm),
    )


def _first_result(model: Path, input_file: Path, target: str, folder: Path) -> tuple[float, bytes]:
    seconds, output = subprocess.check_output(
        [sys.executable, "-m", first_result.__name__, model, input_file, target],
        env=os.environ | {cache.COMPILE_CACHE_VARIABLE: str(folder)},
        text=True,
    ).split()
    return float(seconds), bytes.fromhex(output)
