import gc
import os
import re
import zlib
from pathlib import Path

import numpy as np
import pytest

import qkit
from qkit import _kernels
from support import emulator, gpus, hosts

pytest.register_assert_rewrite("support.checks", "support.op_cases", "support.plans")

os.environ[gpus.VARIABLE] = gpus.choose_driver(emulator.LIBRARY)
os.environ[hosts.VARIABLE] = hosts.CPU
# Every test compiles what it runs, and none writes to the user's cache.
os.environ["QKIT_CACHE_DIR"] = ""


def pytest_report_header():
    return f"CUDA driver: {os.environ[gpus.VARIABLE]}"


def release_the_driver():
    """qkit keeps its driver for as long as anything uses the GPU."""
    _kernels._compile.cache_clear()
    gc.collect()


@pytest.fixture
def mock(monkeypatch):
    """The emulator, even beside a real GPU. The test must leave nothing alive in it."""
    release_the_driver()
    monkeypatch.setenv(gpus.VARIABLE, str(emulator.LIBRARY))
    emulator.restore_defaults()
    before = emulator.held()
    yield emulator
    emulator.restore_defaults()
    release_the_driver()
    assert emulator.held() == before


@pytest.fixture
def record(mock):
    """Calls a function, and returns its driver calls, less those about the thread's own state."""

    def record(function, *arguments, **options):
        mock.clear_calls()
        function(*arguments, **options)
        return [call for call in mock.calls() if not re.search("Current|Capture", call.name)]

    return record


@pytest.fixture
def rng(request):
    """A generator seeded by the test's name, so each case draws the same values on every run."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture
def write_mlir(tmp_path):
    def write(text):
        path = tmp_path / "model.mlir"
        path.write_text(text)
        return path

    return write


@pytest.fixture
def load_mlir(write_mlir):
    return lambda text: qkit.load(write_mlir(text))


@pytest.fixture
def cases(rng, write_mlir):
    from support.op_cases import Cases  # Only once its assertions are to be rewritten.

    return Cases(rng, write_mlir)


@pytest.fixture(scope="session")
def data_folder():
    if not os.environ.get("QKIT_DATA"):
        pytest.skip("set QKIT_DATA to a folder of real models and data to run this")
    return Path(os.environ["QKIT_DATA"])
