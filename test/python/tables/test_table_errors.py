"""Each mistake in the use of a table gives one error, with its position and its value."""

import re

import numpy as np
import pytest

import qkit
from qkit import Table

each_target = pytest.mark.parametrize("target", ["reference", "generic", "cpu", "cuda"])
FLOATS = np.ones((10, 16), np.float32)


@pytest.fixture
def table():
    return Table.quantize(FLOATS, 4)


def says(*words):
    """Expects an error that has each of the words, whole and in any order."""
    pattern = "".join(rf"(?=.*(?<![\w-]){re.escape(str(word))}(?!\w))" for word in words)
    return pytest.raises(qkit.Error, match=f"(?i)^{pattern}")


@each_target
@pytest.mark.parametrize(
    ("index", "dtype"),
    [(10, "int32"), (-1, "int32"), (-1, "int64"), (2**32 + 1, "int64"), (-(2**63), "int64")],
)
def test_an_index_out_of_range(table, target, index, dtype):
    with says("table:", f"index {index} at position 3", "10 rows"):
        table.reduce(np.array([0, 1, 2, index, 4], dtype), [1, 4], target=target)


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_the_first_wrong_index_is_named(table, threads):
    indices = np.zeros(200_000, np.int64)
    indices[[77_777, 100_001, 199_999]] = 11, 12, 13
    with says("index 11 at position 77777"):
        table.reduce(indices, [40] * 5000, threads=threads)


@each_target
@pytest.mark.parametrize(
    ("bags", "words"),
    [
        ({"lengths": [2, 2]}, ["length 2 at position 1", "3 indices"]),
        ({"lengths": [1, 1]}, ["2 indices", 3]),
        ({"lengths": []}, ["0 indices", 3]),
        ({"lengths": [4, -1]}, ["length 4 at position 0", "3 indices"]),
        ({"lengths": [2, -1, 2]}, ["length -1 at position 1"]),
        ({"lengths": [2**63 - 1, 2**63 - 1, 5]}, [f"length {2**63 - 1} at position 0"]),
        ({"offsets": [0, 1, 1, 2, 1, 3]}, ["offset 1 at position 4"]),
        ({"offsets": [0, -1]}, ["offset -1 at position 1"]),
        ({"offsets": [0, 5]}, ["offset 5 at position 1", "3 indices"]),
        ({"offsets": [1, 2]}, ["offset 1 at position 0"]),
        ({"offsets": []}, ["0 indices", 3]),
        ({"offsets": [0, 2], "include_last_offset": True}, ["2 indices", 3]),
        ({"offsets": [0, 1, 4], "include_last_offset": True}, ["offset 4 at position 2"]),
        ({"offsets": [0], "include_last_offset": True}, ["0 indices", 3]),
        ({"offsets": [], "include_last_offset": True}, ["offsets"]),
        ({"lengths": [3], "weights": [1, 1]}, ["weights", 2, 3]),
        ({"lengths": [3], "weights": []}, ["weights", 0, 3]),
    ],
)
def test_bags_that_do_not_add_up(table, target, bags, words):
    with says(*words):
        table.reduce([0, 1, 2], **bags, target=target)


@each_target
def test_a_fault_among_many_bags(table, target):
    """A GPU gives these to several blocks, and all that follow a fault must drop their bags."""
    indices, lengths, offsets = np.zeros(5000, np.int32), np.ones(5000, np.int32), np.arange(5000)
    lengths[[1500, 4000]], offsets[[1500, 4000]] = (2**30, -1), (2**40, -1)
    with says(f"length {2**30} at position 1500"):
        table.reduce(indices, lengths, target=target)
    with says(f"offset {2**40} at position 1500"):
        table.reduce(indices, offsets=offsets, target=target)


@each_target
def test_bags_that_want_what_is_not_there(table, target):
    with says("length 2 at position 1", "0 indices"):
        table.reduce([], [0, 2], target=target)
    with says("index", "0 rows"):
        Table.quantize(FLOATS[:0], 4).reduce([0], [1], target=target)


@each_target
@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_element_that_is_not_finite(monkeypatch, target, bits, value, dtype):
    monkeypatch.setattr("qkit._tables.packing._PIECE_ELEMENTS", 50)
    x = FLOATS.astype(dtype)
    x[7, 13] = x[9, 2] = value
    with says("table:", "row 7", "column 13", value):
        Table.quantize(x, bits, target=target)


@each_target
@pytest.mark.parametrize(
    ("row", "bits", "word"),
    [
        ([-7e4, 0, 1, 7e4], 4, -70000),
        ([0, 0, 1, 1e6], 4, "1e+06"),
        ([-3e38, 0, 0, 3e38], 8, "3e+38"),
    ],
)
def test_a_row_that_its_header_cannot_describe(target, row, bits, word):
    with says("row 2", word):
        Table.quantize(np.float32([[0] * 4, [1] * 4, row]), bits, target=target)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"indices": [0.0]}, "indices must be integers of at most 64 bits, but are float64"),
        ({"indices": [True]}, "indices must be integers .* but are bool"),
        ({"indices": [2**70]}, "indices must be integers of at most 64 bits"),
        ({"indices": np.uint64([0, 2**64 - 1])}, rf"indices\[1\] is {2**64 - 1}"),
        ({"indices": [[0], [1, 2]]}, "indices cannot be read as an array"),
        ({"indices": [[0]]}, "'indices' must have shape"),
        ({"indices": 0}, "'indices' must have shape"),
        ({"lengths": [[1]]}, "'lengths' must have shape"),
        ({"lengths": None}, r"indices of shape \[1\] need lengths or offsets"),
        ({"offsets": [0]}, "lengths or offsets, not both"),
        ({"include_last_offset": True}, "include_last_offset needs offsets"),
        ({"include_last_offset": "no"}, "must be True or False"),
        ({"weights": [[1]]}, "'weights' must have shape"),
        ({"weights": ["1"]}, "weights must be real numbers"),
        ({"weights": [1e300]}, r"weights\[0\] is 1e\+300, which float32 cannot hold"),
        (
            {"indices": [[0, 1]], "lengths": None, "weights": [[1], [1]]},
            r"\[1, 2\], but .*\[2, 1\]",
        ),
        ({"weights": [1], "mode": "mean"}, "no weighted mean"),
        ({"mode": "max"}, "mode must be one of 'sum', 'mean', but is 'max'"),
        ({"mode": ["sum"]}, "mode must be one of"),
        ({"target": "abacus"}, "abacus"),
        ({"target": ["cpu"]}, "target must be a name"),
        ({"threads": 0}, "threads must be a positive integer"),
        ({"threads": True}, "threads must be a positive integer"),
    ],
)
def test_wrong_arguments_of_reduce(table, arguments, message):
    valid = {"indices": [0], "lengths": [1], "threads": 1}
    table.reduce(**valid)
    with pytest.raises(qkit.Error, match=message):
        table.reduce(**valid | arguments)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"indices": [[0], [77]]}, ["table 1:", 77]),
        ({"lengths": [[1], [5]]}, ["table 1:", 5]),
        ({"lengths": [[1], [1, 0, 0]]}, ["table 0 gets 1", "table 1 gets 3"]),
        ({"indices": [[0], [0.5]]}, ["table 1:", "float64"]),
        ({"indices": [[0]]}, ["indices", "each of 2 tables", "has 1"]),
        ({"indices": None}, ["indices"]),
        ({"weights": 1.0}, ["weights", "an entry for each table"]),
        ({"tables": []}, ["at least one"]),
        ({"tables": [FLOATS, FLOATS]}, ["table 0", "ndarray"]),
    ],
)
def test_wrong_arguments_of_reduce_many(table, arguments, words):
    valid = {"tables": [table, table], "indices": [[0], [0]], "lengths": [[1], [1]]}
    with says(*words):
        Table.reduce_many(**valid | arguments)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Table.quantize(FLOATS, 3), ["bits", 3]),
        (lambda: Table.quantize(FLOATS[0]), ["two axes", "[16]"]),
        (lambda: Table.quantize(FLOATS[:, :0]), ["a column", "[10, 0]"]),
        (lambda: Table.quantize(np.uint8(FLOATS)), ["uint8"]),
        (lambda: Table.quantize([[0.0, 1e300]]), ["floats[0, 1] is 1e+300"]),
        (lambda: Table.quantize(FLOATS, search=True), ["4 or 2 bits"]),
        (lambda: Table.quantize(FLOATS).dequantize(np.float64), ["float32 or float16"]),
        (lambda: Table.quantize(FLOATS).dequantize("half-float"), ["half-float"]),
        (lambda: Table(FLOATS, 8), ["uint8", "float32"]),
        (lambda: Table(np.zeros(12, np.uint8), 8), ["two axes"]),
        (lambda: Table(np.zeros((3, 8), np.uint8), 8), [8]),
        (lambda: Table(np.zeros((3, 12), np.uint8), 4, width=14), [12, 14]),
        (lambda: Table(np.zeros((3, 12), np.uint8), 4, width=2**63 - 1), [2**63 - 1]),
        (lambda: Table(np.zeros((3, 12), np.uint8), 4, width=0), ["width", 0]),
        (lambda: Table.load(3), ["expected a path"]),
    ],
)
def test_other_wrong_arguments(call, words):
    with says(*words):
        call()
