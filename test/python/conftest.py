import os
import zlib
from pathlib import Path

import numpy as np
import pytest

import qkit

pytest.register_assert_rewrite("checks")


@pytest.fixture
def rng(request):
    """A generator seeded by the test's name, so each case draws the same values on every run."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture
def load_mlir(tmp_path):
    def load(text):
        path = tmp_path / "model.mlir"
        path.write_text(text)
        return qkit.load(path)

    return load


@pytest.fixture(scope="session")
def data_folder():
    if not os.environ.get("QKIT_DATA"):
        pytest.skip("set QKIT_DATA to a folder of real models and data to run this")
    return Path(os.environ["QKIT_DATA"])
