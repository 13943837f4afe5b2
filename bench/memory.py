"""Reads this process's resident memory, as Linux reports it."""

import re
from pathlib import Path


def resident_megabytes() -> float:
    return _megabytes("VmRSS")


def peak_megabytes() -> float:
    return _megabytes("VmHWM")


def reset_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def _megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+) kB", status)[0]) * 1024 / 1e6
