"""Reads this process's resident memory, as Linux reports it."""

import ctypes
import gc
import multiprocessing
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any


def resident_megabytes() -> float:
    return _megabytes("VmRSS")


def peak_megabytes() -> float:
    return _megabytes("VmHWM")


def release_freed() -> None:
    """A small job would reuse the pages that malloc keeps, and seem to need no memory or faults."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)


def reset_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    """There, no earlier job has raised the peak, or left free memory for this one to reuse."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+) kB", status)[0]) * 1024 / 1e6
