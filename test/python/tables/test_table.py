"""`qkit.Table` gives the bytes of the formulas, whatever the form of its arguments."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from qkit import Session, Table
from support import table_oracle as oracle
from support.checks import assert_same
from support.graphs import floats
from support.table_oracle import BITS, boundaries, random_bags, random_rows


def host_targets(load_mlir):
    identity = "func.func @f(%x: tensor<1xf32>) -> tensor<1xf32> { return %x : tensor<1xf32> }"
    best = Session(load_mlir(identity)).target
    return ["reference", "generic"] + ([] if best == "generic" else ["avx2"])


@pytest.fixture
def table(rng):
    return Table.quantize(random_rows(rng, 10, 16), 4)


@pytest.mark.parametrize("bits", BITS)
@pytest.mark.parametrize("width", [1, 2, 3, 7, 16, 33, 50, 127, 300, 1031])
@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_any_width(rng, bits, width, target):
    x = random_rows(rng, 40, width)
    table = Table.quantize(x, bits, target=target)
    assert_same(table.packed, oracle.pack(x, bits))
    assert_same(table.dequantize(target=target), oracle.unpack(table.packed, bits, width))
    indices, lengths, weights = random_bags(rng, 40)
    sums = table.reduce(indices, lengths, weights=weights, target=target)
    assert_same(sums, oracle.reduce(table, indices, lengths, weights))


@pytest.mark.parametrize("bits", BITS)
def test_every_target_and_thread_count(rng, load_mlir, bits):
    x = random_rows(rng, 3000, 45, np.float16)
    expected = Table(oracle.pack(x, bits), bits, 45)
    unpacked = oracle.unpack(expected.packed, bits, 45).astype(np.float16)
    indices, lengths, _ = random_bags(rng, len(x), 300, 40, np.int32)
    means = oracle.reduce(expected, indices, lengths, mode="mean")
    for target, threads in [
        *((name, 2) for name in host_targets(load_mlir)),
        ("cpu", 1),
        ("cpu", 7),
        ("cuda", 1),
    ]:
        options = {"target": target, "threads": threads}
        assert_same(Table.quantize(x, bits, **options).packed, expected.packed, target)
        assert_same(expected.dequantize(np.float16, **options), unpacked, target)
        assert_same(expected.reduce(indices, lengths, mode="mean", **options), means, target)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_plain_table(rng, dtype):
    x = random_rows(rng, 20, 19, dtype)
    table = Table.plain(x)
    assert (table.shape, table.bits, table.nbytes) == (x.shape, 8 * x.itemsize, x.nbytes)
    assert_same(table.dequantize(), x.astype(np.float32))
    indices, lengths, weights = random_bags(rng, 20)
    for options in [{"weights": weights}, {"mode": "mean"}]:
        expected = oracle.reduce(table, indices, lengths, **options)
        assert_same(table.reduce(indices, lengths, **options), expected)


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


FORMS = {
    "list": np.ndarray.tolist,
    "strided": lambda array: np.repeat(array, 2, -1)[..., ::2],
    "backwards": lambda array: array[::-1].copy()[::-1],
    "column-major": np.asfortranarray,
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
    "read-only": lambda array: np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape),
    "unaligned": unaligned,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_layout_of_arrays(rng, monkeypatch, form):
    monkeypatch.setattr("qkit._tables.packing._PIECE_ELEMENTS", 50)
    x = random_rows(rng, 10, 16)
    table = Table.quantize(form(x), 4)
    assert_same(table.packed, oracle.pack(x, 4))
    indices, lengths, weights = random_bags(rng, 10)
    sums = table.reduce(form(indices), form(lengths), weights=form(weights))
    assert_same(sums, oracle.reduce(table, indices, lengths, weights))


def test_a_mapped_array(rng, tmp_path):
    x = random_rows(rng, 10, 16)
    np.save(tmp_path / "x.npy", x)
    assert_same(Table.quantize(np.load(tmp_path / "x.npy", "r"), 4).packed, oracle.pack(x, 4))


@pytest.mark.parametrize("index_type", ["int32", "int64", "uint8", "uint64"])
@pytest.mark.parametrize("segment_type", ["int32", "int64"])
def test_lengths_offsets_and_boundaries(rng, table, index_type, segment_type):
    indices, lengths, _ = random_bags(rng, 10, dtype=segment_type)
    indices, ends = indices.astype(index_type), boundaries(lengths)
    expected = oracle.reduce(table, indices, lengths)
    assert_same(table.reduce(indices, lengths), expected)
    assert_same(table.reduce(indices, offsets=ends[:-1]), expected)
    assert_same(table.reduce(indices, offsets=ends, include_last_offset=True), expected)


@pytest.mark.parametrize("bags", [2047, 2048, 5000])
def test_bags_that_several_of_a_gpus_blocks_locate(rng, table, bags):
    lengths = rng.integers(0, 3, bags)
    lengths[:20] = np.arange(20)  # Each mix of the numbers of rows that are in flight.
    indices = rng.integers(0, 10, lengths.sum())
    expected = oracle.reduce(table, indices, lengths)
    assert_same(table.reduce(indices, lengths, target="cuda"), expected)
    assert_same(table.reduce(indices, offsets=boundaries(lengths)[:-1], target="cuda"), expected)


@pytest.mark.parametrize("length", [0, 1, 5])
def test_bags_of_equal_length(rng, table, length):
    indices, weights = rng.integers(0, 10, (3, length)), floats(rng, 3, length)
    expected = oracle.reduce(table, indices.ravel(), [length] * 3, weights.ravel())
    assert_same(table.reduce(indices, weights=weights), expected)


@pytest.mark.parametrize("target", ["reference", "cpu"])
@pytest.mark.parametrize("mode", ["sum", "mean"])
def test_empty_bags_give_zeros(table, target, mode):
    options = {"mode": mode, "target": target}
    zeros = np.zeros((2, 16), np.float32)
    result = table.reduce([1, 2], [0, 2, 0], **options)
    assert_same(result[::2], zeros)
    assert_same(result[1:2], oracle.reduce(table, [1, 2], [2], mode=mode))
    assert_same(table.reduce([], [0, 0], **options), zeros)
    assert_same(table.reduce([], offsets=[0, 0], **options), zeros)
    for none in [
        {},
        {"lengths": []},
        {"offsets": []},
        {"offsets": [0], "include_last_offset": True},
    ]:
        assert_same(table.reduce([], **none, **options), zeros[:0])


def test_a_table_without_rows():
    table = Table.quantize(np.zeros((0, 16), np.float32), 4)
    assert (table.shape, table.packed.shape, table.dequantize().shape) == (
        (0, 16),
        (0, 12),
        (0, 16),
    )
    assert_same(table.reduce([], [0]), np.zeros((1, 16), np.float32))


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_a_sum_is_not_regrouped(target):
    table = Table.quantize(np.float32([[2**24] * 16, [1] * 16]))
    assert (table.reduce([0, 1, 1, 1], [4], target=target) == 2**24).all()


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_many_tables(rng, target):
    tables = [Table.quantize(random_rows(rng, 9 + bits, 3 * bits + 1), bits) for bits in BITS]
    tables += [Table.plain(floats(rng, 5, 4)), tables[0]]
    bags = [random_bags(rng, len(table), bags=6) for table in tables]
    indices, lengths, weights = map(list, zip(*bags, strict=True))
    weights[1], indices[2] = None, np.int32(indices[2])
    expected = np.hstack(list(map(oracle.reduce, tables, indices, lengths, weights)))

    options = {"weights": weights, "target": target}
    assert_same(Table.reduce_many(tables, indices, lengths, **options), expected)
    options |= {"offsets": map(boundaries, lengths), "include_last_offset": True}
    assert_same(Table.reduce_many(tables, indices, **options), expected)


@pytest.mark.parametrize(("count", "bags"), [(1, 4), (3, 4), (3, 0)])
def test_many_tables_take_one_array_of_equal_bags(rng, table, count, bags):
    indices = rng.integers(0, 10, (count, bags, 5))
    means = [oracle.reduce(table, each.ravel(), [5] * bags, mode="mean") for each in indices]
    assert_same(Table.reduce_many([table] * count, indices, mode="mean"), np.hstack(means))


def test_a_table_too_large_for_the_caches(rng):
    # Such a table has a loop of its own, which prefetches for the second half of a row.
    small = Table.quantize(random_rows(rng, 100, 128))
    large = Table(np.tile(small.packed, (700, 1)), bits=8)
    indices, lengths, _ = random_bags(rng, len(large), bags=100)
    assert_same(large.reduce(indices, lengths), oracle.reduce(small, indices % 100, lengths))


def test_concurrent_calls(rng):
    table = Table.quantize(random_rows(rng, 100, 16), 4)
    cases = [random_bags(rng, 100, bags, 40)[:2] for bags in (1, 7, 300)]
    expected = [oracle.reduce(table, *case) for case in cases]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda case: table.reduce(*case, threads=2), cases * 50))
    for actual, wanted in zip(results, expected * 50, strict=True):
        assert_same(actual, wanted)


def test_a_forked_child_gets_workers_of_its_own():
    script = """
import os, numpy, qkit
table = qkit.Table.quantize(numpy.ones((4, 8)), threads=2)
sums = table.reduce([1, 2], [2], threads=2)
if not os.fork():
    is_right = (table.reduce([1, 2], [2], threads=2) == sums).all()
    os._exit(len(os.listdir("/proc/self/task")) if is_right else 0)
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert done.stdout == b"2\n"


def test_the_constructor_copies_packed_rows(rng):
    packed = oracle.pack(random_rows(rng, 1000, 7), 2)
    table = Table(packed, bits=2, width=7)
    assert_same(table.packed, packed)
    assert not np.shares_memory(table.packed, packed)
    assert (table.bits, table.shape, table.nbytes, len(table)) == (2, (1000, 7), 6000, 1000)
    assert repr(table) == "<qkit.Table of 1,000 x 7 in 2 bits, 6,000 bytes>"
    assert Table(packed, bits=2).shape == (1000, 8)


@pytest.mark.parametrize("make", [Table.plain, lambda x: Table.quantize(x, 2)])
def test_pickling(rng, make):
    table = make(random_rows(rng, 5, 7, np.float16))
    copy = pickle.loads(pickle.dumps(table))
    assert (copy.shape, copy.bits) == (table.shape, table.bits)
    assert_same(copy.packed, table.packed)
