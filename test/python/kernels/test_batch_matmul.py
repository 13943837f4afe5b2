"""Products of two computed tensors, and layers that give their plain sums."""

import numpy as np

from support import oracle
from support.graphs import codes, integers
from support.op_cases import BATCH, FLOAT_CORNERS

# The shapes of a sample of each operand.
SHAPES = [
    ((1, 1), (1, 1)),
    ((7, 33), (33, 19)),
    ((2, 13, 32), (2, 32, 70)),
    ((2, 1, 5, 3), (1, 3, 3, 17)),
    ((1, 66), (66, 2)),
]


def expect_floats(cases, a, a_values, b, b_values):
    expected = np.float32(0)
    with np.errstate(all="ignore"):
        for k in range(a_values.shape[-1]):
            factors = a_values[..., k, None], b_values[..., k, None, :]
            plain = np.multiply(*factors, dtype=np.float64) + expected
            expected = np.where(np.isfinite(plain), oracle.fma(*factors, expected), plain)
            expected = expected.astype(np.float32)
    cases.expect(cases.op("batch_matmul", a, b, shape=expected.shape[1:]), expected)


def expect_codes(cases, a, a_values, b, b_values, y_dtype=None):
    sums = oracle.centered(a_values, a.codes) @ oracle.centered(b_values, b.codes)
    scale, y_codes = a.codes.scale * b.codes.scale, None
    if y_dtype:
        y_codes = codes(scale * max(np.abs(sums).max(), 1) / np.iinfo(y_dtype).max, 9, y_dtype)
        expected = oracle.store(sums.astype(np.float32) * (scale / y_codes.scale), y_codes)
    else:
        expected = sums.astype(np.float32) * scale
    cases.expect(cases.op("batch_matmul", a, b, shape=sums.shape[1:], codes=y_codes), expected)


def test_floats(cases, rng):
    for a_shape, b_shape in SHAPES:
        expect_floats(
            cases, *cases.random(np.float32, *a_shape), *cases.random(np.float32, *b_shape)
        )
    a, b = rng.choice(FLOAT_CORNERS, (BATCH, 9, 2)), rng.choice(FLOAT_CORNERS, (BATCH, 2, 11))
    expect_floats(cases, cases.given(a), a, cases.given(b), b)
    cases.check()


def test_bytes(cases):
    u8, i8 = np.uint8, np.int8
    types = [(u8, u8, u8), (u8, i8, None), (u8, u8, i8), (i8, u8, np.int16), (i8, i8, None)]
    for (a_shape, b_shape), (a_dtype, b_dtype, y_dtype) in zip(SHAPES, types, strict=True):
        expect_codes(
            cases, *cases.random(a_dtype, *a_shape), *cases.random(b_dtype, *b_shape), y_dtype
        )
    cases.check()


def test_words_by_bytes(cases, rng):
    for (a_shape, b_shape), y_dtype in zip(SHAPES[1:4], (None, np.uint8, np.int16), strict=True):
        a = integers(rng, np.int16, BATCH, *a_shape)
        words = cases.given(a, codes(0.001, 0, np.int16))
        expect_codes(cases, words, a, *cases.random(np.uint8, *b_shape), y_dtype)
    cases.check()


def test_the_largest_sums(cases):
    """Each depth is the last whose sums fit 32 bits, or the first that does not, or far more."""
    for a_dtype, depths in (np.int16, (257, 258, 1001)), (np.uint8, (33025, 33026)):
        limits = np.iinfo(a_dtype)
        for depth in depths:
            a = np.tile(a_dtype([[limits.min], [limits.max]]), (BATCH, 1, depth))
            b = np.tile(np.uint8([0, 255]), (BATCH, depth, 1))
            lhs = cases.given(a, codes(1, 0, a_dtype))
            expect_codes(cases, lhs, a, cases.given(b, codes(1, 255 * (depth % 2))), b)
    cases.check()


def test_attention(cases):
    x = cases.input(2, 21, 12)
    queries, keys, values = (cases.matmul(x, 12) for _ in range(3))
    keys = cases.transpose(keys, 0, 1, 3, 2)
    scores = cases.op("batch_matmul", queries, keys, shape=(2, 21, 21), codes=None)
    mask = cases.input(1, 1, 21, dtype=np.float32)
    weights = cases.softmax(cases.add(cases.op("div", scores, cases.scalar(12**0.5)), mask))
    for weight_codes in codes(1 / 255), codes(1 / 32767, 0, np.int16):
        rounded = cases.unary("quantize", weights, codes=weight_codes)
        mixed = cases.op("batch_matmul", rounded, values, shape=x.shape, codes=values.codes)
        cases.expect(cases.matmul(mixed, 5, as_floats=True))
    cases.check()


def test_plain_sums_of_layers(cases):
    x, array = cases.random(np.uint8, 5, 6, 19)
    ones = {"weights": lambda rng, shape: np.ones(shape, np.int8), "as_sums": True}
    for layer in cases.conv, cases.matmul:
        cases.expect(layer(x, 3, **ones))
    cases.expect(cases.conv(x, 21, (3, 3), as_sums=True))
    cases.expect(cases.depthwise(x, as_sums=True))
    cases.expect(cases.unary("cast", cases.matmul(x, 35, as_sums=True), plain="f32"))
    for sums in cases.check()[:2]:
        # Less the plain sum of each pixel's steps, only the bias is left.
        biases = sums - oracle.centered(array, x.codes).sum(axis=3, keepdims=True)
        assert sums.dtype == np.int32
        assert (biases == biases[0, 0, 0]).all()
