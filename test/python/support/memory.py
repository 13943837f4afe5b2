"""Measuring the memory of a job."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def read_megabytes(field):
    """Takes a field of /proc/self/status, such as VmRSS."""
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def in_new_process(function, *arguments):
    """There, no earlier test has raised the peak, or left free memory for the job to reuse."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
