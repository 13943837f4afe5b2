"""Gather, scatter and cumsum, and moves of the types on which nothing computes."""

import itertools

import ml_dtypes
import numpy as np
import pytest

from support.graphs import between, pick
from support.op_cases import BATCH

STORED_TYPES = [bool, np.float16, ml_dtypes.bfloat16, np.float64]
REDUCTIONS = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, of overflow.


def any_input(cases, dtype, *shape):
    if dtype not in STORED_TYPES:
        return cases.random(dtype, *shape)
    array = cases.rng.integers(-1, 3, (BATCH, *shape)).astype(dtype)
    return cases.given(array), array


def test_running_sums(cases, rng):
    flags = itertools.product([False, True], repeat=2)
    for (exclusive, reverse), dtype in itertools.product(flags, (np.float32, np.int32, np.int64)):
        x, array = cases.random(dtype, *between(rng, 1, 21, 2))
        axis = between(rng, 1, 2)
        ordered = np.flip(array, axis) if reverse else array
        sums = np.cumsum(np.insert(ordered, 0, 0, axis), axis, dtype)
        sums = np.delete(sums, -1 if exclusive else 0, axis)
        given = {name: True for name, on in (("exclusive", exclusive), ("reverse", reverse)) if on}
        cases.expect(
            cases.op("cumsum", x, axis=axis, **given), np.flip(sums, axis) if reverse else sums
        )
    cases.check()


@pytest.mark.parametrize("axes", [(1, 2, 3), (0,)], ids=["within samples", "across samples"])
def test_gather(cases, rng, axes):
    for dtype in np.float32, np.uint8, np.int16, np.int64, *STORED_TYPES:
        axis, shape = pick(rng, *axes), [BATCH, *between(rng, 2, 5, 2), pick(rng, 3, 37)]
        # On each other axis, either operand may be the one that is repeated.
        sides = [0, *between(rng, 0, 2, 3)]
        sides[axis] = 0
        own, other = (
            [1 if s == k else n for n, s in zip(shape, sides, strict=True)] for k in (1, 2)
        )
        other[axis] = between(rng, 1, 9) if axis else BATCH
        x, array = any_input(cases, dtype, *own[1:])
        indices = rng.integers(-own[axis], own[axis], other, pick(rng, np.int32, np.int64))
        expected = np.take_along_axis(array, indices, axis)
        gathered = cases.op("gather", x, cases.given(indices), shape=expected.shape[1:], axis=axis)
        cases.expect(gathered, expected)
    cases.check()


def test_scatter(cases, rng):
    """With three updates of three rows, most cases update a row twice."""
    reduced = itertools.product(REDUCTIONS, (np.float32, np.int32, np.int64))
    for reduction, dtype in *reduced, *(("none", each) for each in (np.int8, *STORED_TYPES)):
        width = pick(rng, 1, 8, 45)
        (x, array), (_, updates) = (any_input(cases, dtype, width) for _ in range(2))
        if dtype == np.float32:
            updates[0, 0] = np.nan
        indices = rng.integers(-BATCH, BATCH, BATCH, pick(rng, np.int32, np.int64))
        expected = array.copy()
        for row, update in zip(indices, updates, strict=True):
            expected[row] = REDUCTIONS.get(reduction, lambda _, u: u)(expected[row], update)
        operands = x, cases.given(indices), cases.given(updates, x.codes)
        cases.expect(cases.op("scatter", *operands, reduction=reduction), expected)
    cases.check()


def test_moves_of_stored_types(cases):
    for dtype in STORED_TYPES:
        x, array = any_input(cases, dtype, 4, 9)
        cases.expect(cases.transpose(x, 0, 2, 1), array.transpose(0, 2, 1))
        taken = cases.op("take", x, shape=(4, 3), axis=2, indices=[8, 0, 3])
        joined = np.concatenate([array[..., [8, 0, 3]], array], 2)
        cases.expect(cases.concat(taken, x, axis=2), joined)
        cases.expect(cases.op("slice", x, shape=(2, 9), axis=1, start=1, end=3), array[:, 1:3])
        padded = np.pad(array, [(0, 0), (0, 0), (2, 1)])
        cases.expect(cases.op("pad", x, shape=(4, 12), axis=2, pads=[2, 1]), padded)
    cases.check()
