"""Rows that a GPU's warps keep in registers, and the kernels that share a launch for that."""

import re
import subprocess

import numpy as np
import pytest

from support import gpus, oracle
from support.emulator import find_ptxas
from support.graphs import codes, floats, integers, random_codes
from support.op_cases import BATCH, FLOAT_CORNERS
from support.plans import call, plan
from support.row_cases import PROBABILITIES, attend, normalize, product, reduce

TARGETS = ("cpu", *gpus.list_targets())


def count_launches(path):
    flags = "--qkit-to-kernels=target=cuda", "--qkit-kernels-to-gpu"
    return len(re.findall(r"gpu\.launch_func", call("qkit-opt", path, *flags)))


# Each share of a row among threads, with and without a tail, and then a loop.
LENGTHS = [2, 3, 4, 12, 31, 32, 36, 50, 192, 197, 384, 770, 2049]


@pytest.mark.parametrize("length", LENGTHS)
def test_sums_keep_their_order(cases, rng, length):
    array = floats(rng, BATCH, 5, length) * 4
    array[0, 0] = rng.choice(FLOAT_CORNERS, length)
    array[0, 1], array[0, 2, 0] = -0.0, 95  # The last has shares that are subnormal.
    x = cases.given(array)
    with np.errstate(all="ignore"):
        cases.expect(reduce(cases, x, "sum"), oracle.tree(np.add, array, 2))
    cases.expect(cases.softmax(x))
    cases.expect(cases.unary("quantize", cases.softmax(cases.relu(x)), codes=PROBABILITIES))
    cases.check(TARGETS[:2])


@pytest.mark.parametrize("length", [7, 40, 768])
def test_a_normalization_is_one_launch(cases, rng, length):
    x, gains = (cases.given(floats(rng, BATCH, rows, length)) for rows in (5, 1))
    y = normalize(cases, x, gains)
    cases.expect(y)
    cases.expect(cases.quantize(y))
    cases.check(TARGETS)
    assert count_launches(cases.path) == 1
    assert {kernel.space for kernel in plan(cases.path, "cuda")} == {"ring", "result"}


def test_a_group_shares_no_memory_among_its_tensors(cases, rng):
    """Its input, and results that are reduced, padded or in a concat, all lie in the workspace."""
    x = cases.conv(cases.input(5, 6, 8), 36, as_floats=True)
    largest = reduce(cases, x, "max")
    shares = cases.softmax(cases.op("div", x, largest))
    part = cases.op("mul", shares, x)
    cases.expect(cases.depthwise(shares))
    cases.expect(cases.relu(cases.conv(cases.concat(part, largest), 4)))
    cases.check(TARGETS)


def test_a_reshape_ends_a_group(cases, rng):
    x = cases.given(floats(rng, BATCH, 6, 6))
    sums = reduce(cases, x, "sum")
    across = cases._op("reshape", [sums], ["shape = array<i64: 0, 1, 6>"], shape=(1, 6))
    cases.expect(cases.softmax(cases.op("mul", x, across)))
    cases.check(TARGETS)
    assert count_launches(cases.path) == 2


@pytest.mark.parametrize(
    ("tokens", "width", "dtype"),
    [(64, 64, np.uint8), (21, 12, np.uint8), (36, 33, np.int8), (130, 8, np.uint8)],
)
def test_attention_is_one_launch(cases, tokens, width, dtype):
    cases.expect(attend(cases, tokens, width, dtype)[1])
    assert len(np.unique(cases.check(TARGETS)[0])) > 20
    # Signed inputs are first made unsigned.
    assert count_launches(cases.path) == 1 or dtype == np.int8


@pytest.mark.skipif(not find_ptxas(), reason="needs ptxas")
def test_an_encoders_rows_fit_the_registers(cases, write_mlir, tmp_path):
    x, gains = (cases.input(rows, 1024, dtype=np.float32) for rows in (5, 1))
    path = write_mlir(cases.text(attend(cases, 128, 64)[1], normalize(cases, x, gains)))
    call("qkit-compile", path, "--target=cuda", "-o", tmp_path / "rows.ptx")
    command = find_ptxas(), "-v", "-arch=sm_80", "rows.ptx"
    report = subprocess.run(command, capture_output=True, check=True, cwd=tmp_path, text=True)
    # The assembler may spill a word or two, if another block then fits.
    assert max(map(int, re.findall(r"(\d+) bytes stack frame", report.stderr))) <= 16


def test_attention_whose_scores_are_wanted(cases):
    for y in attend(cases, 20, 16):
        cases.expect(y)
    cases.check(TARGETS)
    assert count_launches(cases.path) == 1


def test_attention_whose_rows_outgrow_the_registers(cases):
    cases.expect(attend(cases, 260, 4, heads=1)[1])
    cases.check(TARGETS[:2])
    assert count_launches(cases.path) == 3


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("shape", [(16, 32, 32), (3, 7, 129), (17, 256, 164), (33, 300, 34)])
def test_products_on_tensor_cores(cases, rng, shape, is_transposed):
    rows, depth, columns = shape
    for a_dtype, b_dtype in (np.uint8, np.int8), (np.int8, np.uint8):
        a, b = integers(rng, a_dtype, BATCH, rows, depth), integers(rng, b_dtype, BATCH, *shape[1:])
        lhs, rhs_codes = cases.given(a, random_codes(rng, a_dtype)), random_codes(rng, b_dtype)
        if is_transposed:
            rhs = cases.transpose(cases.given(b.transpose(0, 2, 1), rhs_codes), 0, 2, 1)
        else:
            rhs = cases.given(b, rhs_codes)
        sums = oracle.centered(a, lhs.codes) @ oracle.centered(b, rhs_codes)
        assert sums.shape == (BATCH, rows, columns)
        cases.expect(
            product(cases, lhs, rhs), np.float32(sums) * (lhs.codes.scale * rhs_codes.scale)
        )
    cases.check(TARGETS[:2])
    assert "mma.sync" in call("qkit-opt", cases.path, "--qkit-to-ptx")


def test_a_product_feeds_either_side_of_another(cases):
    a, b = cases.random(np.uint8, 24, 24)[0], cases.random(np.uint8, 24, 24)[0]
    middle = codes(a.codes.scale * b.codes.scale * 4000, 128)
    for pick in (lambda y: (y, b)), (lambda y: (b, y)), (lambda y: (y, y)):
        a = cases.relu(a)
        cases.expect(product(cases, *pick(product(cases, a, b, middle))))
    cases.check(TARGETS)


def test_quotients_near_a_tie(cases, rng):
    """A GPU and `amx` multiply by the reciprocal, and must still round as a division does."""
    scales = [*rng.uniform(0.001, 3, 6), np.nextafter(np.float32(2), 0), 2**-30, 2**30, 1e-35, 1e30]
    for scale in np.float32(scales):
        ties = (rng.integers(-32768, 32768, (BATCH, 1, 400)) + 0.5) * scale
        x = np.float32(ties).view(np.int32) + np.int32([[-2], [-1], [0], [1], [2]])
        x = x.view(np.float32)
        x[0, 0, : len(FLOAT_CORNERS)] = FLOAT_CORNERS
        meaning = codes(scale, 0, np.int16)
        with np.errstate(all="ignore"):
            expected = oracle.quantize(x, meaning)
        cases.expect(cases.unary("quantize", cases.given(x), codes=meaning), expected)
    cases.check((*TARGETS[:2], "amx"))


def test_scalars_overtake_a_reshape(cases):
    y = cases.matmul(cases.input(5, 16), 24, as_floats=True)
    heads = cases._op("reshape", [y], ["shape = array<i64: 0, 5, 3, 8>"], shape=(5, 3, 8))
    cases.expect(cases.quantize(cases.op("mul", heads, cases.scalar(0.35))))
    cases.check(TARGETS)
    assert plan(cases.path, "cuda")[-1].ops[:3] == ["matmul", "mul", "quantize"]


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_transposes_in_tiles(cases, dtype):
    for shape, order in (
        ((36, 40), (0, 2, 1)),
        ((9, 2, 5), (0, 3, 2, 1)),
        ((34, 3, 6), (0, 2, 3, 1)),
    ):
        x, array = cases.random(dtype, *shape)
        cases.expect(cases.transpose(x, *order), array.transpose(order).copy())
        cases.expect(
            cases.add(cases.transpose(x, *order), cases.given(array.transpose(order), x.codes))
        )
    cases.check(TARGETS[:2])
