"""How fast this CPU multiplies bytes and reads memory, on some threads."""

import ctypes
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from bench import cache, report, timing

_SOURCE = Path(__file__).with_suffix(".c")
_TURNS, _TRIES = 2_000_000, 15


def _library() -> ctypes.CDLL:
    def write(path: Path) -> None:
        command = ["cc", "-O2", "-march=native", "-shared", "-fPIC", "-o", str(path), str(_SOURCE)]
        subprocess.run(command, check=True)

    mark = cache.fingerprint(_SOURCE.read_bytes(), report.setup()["CPU"].encode())
    return ctypes.CDLL(str(cache.file(f"ceilings.{mark}.so", write)))


def _best_seconds(work: Callable[[int], object], threads: int) -> float:
    with ThreadPoolExecutor(threads) as pool:
        return min(
            timing.seconds(lambda: list(pool.map(work, range(threads)))) for _ in range(_TRIES)
        )


def multiplies_per_second(threads: int) -> float:
    multiply = _library().multiply
    multiply.argtypes, multiply.restype = [ctypes.c_int64], ctypes.c_int64
    return float(threads * multiply(_TURNS) / _best_seconds(lambda _: multiply(_TURNS), threads))


def bytes_per_second(size: int, threads: int) -> float:
    """For a model of `size` bytes, of which the last cache may keep a part."""
    read_all = _library().read_all
    read_all.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    parts = np.ones((threads, size // threads // 8), np.uint64)

    def read(thread: int) -> None:
        for _ in range(4):
            read_all(parts[thread].ctypes.data, parts.shape[1])

    return 4 * parts.nbytes / _best_seconds(read, threads)
