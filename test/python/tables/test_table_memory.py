"""What a table's kernels read, what they copy, and what runs beside them."""

import ctypes
import mmap
import sys
import threading
import tracemalloc

import numpy as np
import pytest

import qkit
from qkit import Table
from support import table_oracle as oracle
from support.checks import assert_same
from support.table_oracle import BITS, boundaries, random_bags, random_rows

PROT_NONE = 0


def guarded(array, side):
    """Returns a copy that touches a page which kills whoever reads it."""
    page = mmap.PAGESIZE
    size = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for offset in (0, page + size):
        address = ctypes.c_void_p(memory.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), PROT_NONE) == 0
    start = page if side == "start" else page + size - array.nbytes
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@pytest.mark.parametrize("side", ["start", "end"])
@pytest.mark.parametrize("bits", [*BITS, 16, 32])
@pytest.mark.parametrize("width", [1, 3, 7, 33, 127])
def test_nothing_is_read_out_of_bounds(rng, side, bits, width):
    x = random_rows(rng, 9, width, np.float16 if bits == 16 else np.float32)
    table = Table.plain(x) if bits > 8 else Table.quantize(guarded(x, side), bits)
    table._rows = guarded(table._rows, side)
    if bits <= 8:
        assert_same(table.dequantize(), oracle.unpack(oracle.pack(x, bits), bits, width))

    bags = random_bags(rng, 9, bags=20)
    indices, lengths, weights = (guarded(array, side) for array in bags)
    indices[[0, -1]] = 0, 8
    expected = oracle.reduce(table, indices, lengths, weights)
    assert_same(table.reduce(indices, lengths, weights=weights), expected)

    for index in (-1, 9):
        indices[-1] = index
        with pytest.raises(qkit.Error, match=str(index)):
            table.reduce(indices, lengths, weights=weights)


@pytest.mark.parametrize("side", ["start", "end"])
@pytest.mark.parametrize("change", [-1000, 1000])
@pytest.mark.parametrize("position", [0, 150, -1])
@pytest.mark.parametrize("split", ["lengths", "offsets", "boundaries"])
def test_wrong_bags_lead_no_read_astray(rng, side, change, position, split):
    table = Table.quantize(random_rows(rng, 9, 16), 4)
    indices, lengths, _ = random_bags(rng, 9, bags=300, longest=40)
    ends = boundaries(lengths)
    segments = guarded({"lengths": lengths, "offsets": ends[:-1], "boundaries": ends}[split], side)
    segments[position] += change
    name = "lengths" if split == "lengths" else "offsets"
    with pytest.raises(qkit.Error, match=r"length|offset"):
        table.reduce(
            guarded(indices, side), **{name: segments}, include_last_offset=split == "boundaries"
        )


def peak_of_numpy(work):
    work()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_indices_and_weights_are_not_copied(rng, dtype):
    table = Table.quantize(random_rows(rng, 9, 16), 4)
    indices, weights = np.zeros(100_000, dtype), np.ones(100_000, np.float32)
    assert peak_of_numpy(lambda: table.reduce(indices, [100_000], weights=weights)) < 10_000
    assert peak_of_numpy(lambda: table.reduce(indices.reshape(10, -1))) < 10_000
    assert peak_of_numpy(lambda: table.reduce(indices[::2], [50_000])) > 200_000


def test_floats_are_converted_a_piece_at_a_time(monkeypatch):
    monkeypatch.setattr("qkit._tables.packing._PIECE_ELEMENTS", 10_000)
    x = np.ones((50_000, 16), np.float64)
    assert peak_of_numpy(lambda: Table.quantize(x, 4)) < x.nbytes / 20


def test_other_threads_run_during_a_reduce(rng):
    table = Table.quantize(random_rows(rng, 9, 16), 4)
    indices = np.zeros(200_000, np.int64)
    table.reduce(indices, [len(indices)], threads=1)
    has_run = threading.Event()
    gate = threading.Lock()

    def wait_at_the_gate():
        with gate:
            has_run.set()

    # With so long an interval, the other thread runs only if this one lets go of the GIL.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        with gate:
            other = threading.Thread(target=wait_at_the_gate)
            other.start()
        for _ in range(2000):
            table.reduce(indices, [len(indices)], threads=1)
            if has_run.is_set():
                break
        assert has_run.is_set()
    finally:
        sys.setswitchinterval(interval)
        other.join()
