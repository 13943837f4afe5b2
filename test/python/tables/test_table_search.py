"""The search for the range of each row."""

import numpy as np
import pytest

from qkit import Table
from support import table_oracle as oracle
from support.checks import assert_same
from support.graphs import floats


def row_errors(x, bits, search):
    packed = Table.quantize(x, bits, search=search).packed
    return np.square(oracle.unpack(packed, bits, x.shape[1]) - x.astype(np.float64)).sum(1)


@pytest.mark.parametrize("bits", [4, 2])
@pytest.mark.parametrize(("width", "dtype"), [(1, "f4"), (3, "f4"), (45, "f2"), (50, "f4")])
def test_no_row_gets_worse(rng, bits, width, dtype):
    x = np.vstack(
        [
            oracle.random_rows(rng, 200, width),
            rng.standard_cauchy((50, width)).clip(-6e4, 6e4),
            rng.integers(0, 2**bits, (20, width)),
            rng.uniform(-6e4, 6e4, (20, width)),
            floats(rng, 20, width) * 1e-7,
        ]
    ).astype(dtype)
    searched, plain = row_errors(x, bits, True), row_errors(x, bits, False)
    assert (searched <= plain).all()
    assert width == 1 or searched.sum() < plain.sum()


def test_threads_and_pieces_change_no_byte(rng, monkeypatch):
    x = floats(rng, 2000, 16)
    expected = Table.quantize(x, 4, search=True, threads=1).packed
    assert_same(Table.quantize(x, 4, search=True, threads=3).packed, expected)
    monkeypatch.setattr("qkit._tables.packing._PIECE_ELEMENTS", 1000)
    assert_same(Table.quantize(x, 4, search=True).packed, expected)


@pytest.mark.parametrize(("bits", "share"), [(4, 0.85), (2, 0.54)])
def test_the_error_on_glove_falls(data_folder, bits, share):
    x = oracle.glove(data_folder)
    searched, plain = row_errors(x, bits, True), row_errors(x, bits, False)
    assert (searched <= plain).all()
    assert searched.sum() < share * plain.sum()
