"""Kernels that share a launch on a CPU, and take a few rows at a time."""

import numpy as np
import pytest

import qkit
from support import guards, oracle
from support.graphs import codes, floats, integers
from support.op_cases import BATCH, FLOAT_CORNERS
from support.plans import call, plan
from support.row_cases import attend, normalize, product, reduce

# They differ in the lanes of a vector and the rows of a tile.
TARGETS = ("generic", "cpu", "amx")


def count_launches(path):
    flags = "--qkit-to-kernels=target=avx2", "--convert-qkit-to-cpu"
    return call("qkit-opt", path, *flags).count("call @qkitLaunch")


@pytest.mark.parametrize("shape", [(40,), (5, 32), (2, 9, 200)])
def test_a_normalization_is_one_launch(cases, rng, shape):
    x = cases.given(floats(rng, BATCH, *shape))
    y = normalize(cases, x, cases.given(floats(rng, BATCH, *shape)))
    cases.expect(y)
    cases.expect(cases.quantize(y))
    cases.check(TARGETS)
    assert count_launches(cases.path) == 1
    assert {kernel.space for kernel in plan(cases.path)} == {"ring", "result"}


@pytest.mark.parametrize("rows", [1, 2, 7])
def test_a_softmax_keeps_its_rows_apart(cases, rng, rows):
    array = floats(rng, BATCH, rows, 45) * 4
    array[0, 0], array[1, 0, 0] = rng.choice(FLOAT_CORNERS, 45), 95
    cases.expect(reduce(cases, cases.softmax(cases.relu(cases.given(array))), "max"))
    cases.expect(cases.softmax(cases.op("mul", cases.given(array), cases.scalar(3))))
    cases.check(TARGETS)


@pytest.mark.parametrize(
    ("tokens", "width", "dtype"),
    [(40, 64, np.uint8), (21, 12, np.float32), (9, 33, np.uint8), (35, 19, np.float32)],
)
def test_attention_is_two_launches(cases, tokens, width, dtype):
    cases.expect(attend(cases, tokens, width, dtype)[1])
    assert len(np.unique(cases.check(TARGETS)[0])) > 20
    assert count_launches(cases.path) == 2


def test_rows_that_outgrow_a_threads_memory(cases):
    queries, keys, values = (
        cases.random(np.float32, *shape)[0] for shape in ((9, 3), (3, 4100), (4100, 2))
    )
    cases.expect(product(cases, cases.softmax(product(cases, queries, keys)), values))
    cases.check(TARGETS)
    assert count_launches(cases.path) == 2


def test_transposed_operands_that_broadcast(cases, rng, tmp_path):
    """The words have an odd depth and end with the caller's buffer, so they must be copied."""
    a = integers(rng, np.int16, BATCH, 11, 1, 5)
    lhs = cases.given(a, codes(0.001, 0, np.int16))
    rhs, b = cases.random(np.uint8, 37, 3, 5)
    operands = cases.transpose(lhs, 0, 2, 1, 3), cases.transpose(rhs, 0, 2, 3, 1)
    y = cases.op("batch_matmul", *operands, shape=(3, 11, 37), codes=None)
    sums = np.einsum("nixk,njhk->nihj", np.int64(a), oracle.centered(b, rhs.codes))
    expected = np.float32(sums) * (lhs.codes.scale * rhs.codes.scale)
    cases.expect(cases.transpose(y, 0, 2, 1, 3), expected)
    cases.check(TARGETS)
    guards.assert_stays_in_bounds(tmp_path, qkit.load(cases.path), cases.fed)


def test_a_transposed_product_leaves_with_the_one_nan(cases, rng):
    a, b = (cases.given(rng.choice(FLOAT_CORNERS, (BATCH, 2, 3, 3))) for _ in range(2))
    cases.expect(cases.transpose(product(cases, a, b), 0, 2, 1, 3))
    cases.check(TARGETS)
