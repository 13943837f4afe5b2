"""Normalization, rotation and attention, with their stated arithmetic."""

import math
from functools import reduce

import numpy as np
import pytest

from support import oracle
from support.checks import assert_same
from support.graphs import floats
from support.guards import assert_stays_in_bounds
from support.layer_texts import plain, tensor
from support.op_cases import BATCH, FLOAT_CORNERS, TARGETS
from support.oracle import f32
from support.plans import run_file


def test_normalize(cases):
    for shape, axis, centres in [((5, 384), 2, True), ((37,), 1, False), ((9, 4), 1, True)]:
        x, values = cases.random(f32, *shape)
        count = f32(values.shape[axis])
        if centres:
            values = values - oracle.tree(np.add, values, axis) / count
        variance = oracle.tree(np.add, values * values, axis) / count
        flags = {"centres": True} if centres else {}
        y = cases.op("normalize", x, axis=axis, epsilon=0.25, **flags)
        cases.expect(y, values * (1 / np.sqrt(variance + f32(0.25))))
    cases.check()


def test_hadamard(cases):
    """Sums of small integers are exact in any order."""
    for block, width in [(2, 6), (16, 48), (64, 192)]:
        values = cases.rng.integers(-99, 100, (BATCH, 5, width)).astype(f32)
        matrix = reduce(np.kron, [f32([[1, 1], [1, -1]])] * (block.bit_length() - 1))
        y = cases.op("hadamard", cases.given(values), block=block)
        cases.expect(y, (values.reshape(-1, block) @ matrix).reshape(values.shape), 1e-9)
        cases.expect(cases.op("hadamard", cases.random(f32, width)[0], block=block))
    cases.check()


def test_the_largest_magnitude(cases):
    values = floats(cases.rng, BATCH, len(FLOAT_CORNERS), 70)
    values[0, :, 41] = FLOAT_CORNERS
    y = cases.op("reduce", cases.given(values), shape=[10, 1], axis=2, combiner="max_abs")
    cases.expect(y, np.abs(values).max(2, keepdims=True))
    cases.check()


def test_rough_gelu(cases):
    x = np.linspace(-9, 9, BATCH * 999, dtype=f32).reshape(BATCH, -1)
    true = x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2
    cases.expect(cases.math("rough_gelu", cases.given(x)), true, 2e-4)
    corners = np.tile(FLOAT_CORNERS, (BATCH, 1))
    cases.expect(cases.math("rough_gelu", cases.given(corners)), np.maximum(corners, 0), 0.16)
    cases.check()


def test_round_rows(cases):
    for width in (1, 7, 64, 256):
        x, values = cases.random(f32, 5, width)
        y = cases.op("round_rows", x, shape=[5, width + 4], plain="ui8")
        cases.expect(y, oracle.round_rows(values))
    corners = cases.given(np.tile(FLOAT_CORNERS[:, None], (BATCH, 1, 3)))
    cases.expect(cases.op("round_rows", corners, shape=[10, 7], plain="ui8"))
    rows = cases.check()[-1][0]
    assert (rows[~np.isfinite(FLOAT_CORNERS)] == [0, 0, 0, 0, 0, 0xC0, 0x7F]).all()


def attend(cases, heads, biases=(), lengths=None, flags=("rounds",)):
    """Adds the op, on inputs that hold these arrays."""
    operands = [cases.given(x) for x in (*heads, *biases, *([] if lengths is None else [lengths]))]
    names = [x.name for x in operands]
    text = "qkit.attention " + ", ".join(names[:3])
    text += f" biases [{', '.join(names[3 : 3 + len(biases)])}]" if biases else ""
    text += "" if lengths is None else f" lengths {names[-1]}"
    text += f" {{{', '.join(['scale = 0.25 : f32', *flags])}}}"
    text += f" : ({', '.join(x.type for x in operands)})"
    like = operands[0]._replace(shape=(*heads[0].shape[1:3], heads[2].shape[3]))
    return cases.define(like, lambda y: f"{text} -> {y.type}")


def draw_heads(rng, queries, keys, heads=2, groups=2, depth=16, width=16):
    shapes = (queries, heads, depth), (keys, groups, depth), (keys, groups, width)
    return [floats(rng, BATCH, *shape) for shape in shapes]


@pytest.mark.parametrize(
    "sizes", [(9, 37, 4, 2, 32, 64), (1, 5, 3, 1, 7, 21), (2, 1100, 1, 1, 8, 8)], ids=str
)
def test_integer_attention(cases, sizes):
    (queries, keys, count), rng = sizes[:3], cases.rng
    heads = draw_heads(rng, *sizes)
    biases = floats(rng, BATCH, 1, 1, keys), floats(rng, BATCH, count, queries, keys)
    lengths = rng.integers(-1, keys + 2, (BATCH, 1, queries, 1))
    lengths[0] = keys
    expected = oracle.attention_codes(*heads, f32(0.25), biases, lengths)
    cases.expect(attend(cases, heads, biases, lengths), expected)
    cases.check((*TARGETS, "neon-dot"))

    exact = oracle.attention_floats(*heads, 0.25, biases)
    np.testing.assert_allclose(expected[0], exact[0], atol=0.05)


@pytest.mark.parametrize(
    "sizes",
    [(1, 37, 9, 3, 64, 64), (4, 16, 8, 1, 7, 21), (5, 33, 2, 2, 32, 8), (1, 600, 1, 1, 80, 48)],
    ids=str,
)
def test_a_cache_gives_what_its_floats_give(rng, load_mlir, write_mlir, tmp_path, sizes):
    queries, *floating = heads = draw_heads(rng, *sizes)
    keys, values = (oracle.round_rows(x).swapaxes(0, 1).copy() for x in floating)
    expected = oracle.attention_codes(*heads, f32(0.25))
    feeds = {"q": queries, "k": keys, "v": values}
    types = [tensor(x.shape, plain(x.dtype)) for x in (*feeds.values(), expected)]
    ports = [f'%{x}: {its} {{qkit.name = "{x}"}}' for x, its in zip(feeds, types, strict=False)]
    text = f"""
        func.func @main({", ".join(ports)}) -> {types[3]} {{
          %y = qkit.attention %q, %k, %v {{scale = 0.25 : f32, rounds}}
              : ({", ".join(types[:3])}) -> {types[3]}
          return %y : {types[3]}
        }}"""
    for target in ("reference", *TARGETS, "neon-dot"):
        assert_same(run_file(write_mlir(text), feeds, target, 2)[0], expected, target)
    assert_stays_in_bounds(tmp_path, load_mlir(text), feeds)


def test_masked_keys_do_not_matter_wherever_they_lie(cases):
    heads = draw_heads(cases.rng, 3, 600)
    is_seen = cases.rng.random(600) < 0.7
    seen = (x[:, is_seen] for x in heads[1:])
    expected = oracle.attention_codes(heads[0], *seen, f32(0.25))
    heads[2][:, ~is_seen] *= 1000
    bias = np.tile(np.where(is_seen, f32(0), np.finfo(f32).min), (BATCH, 1, 1, 1))
    cases.expect(attend(cases, heads, [bias]), expected)
    cases.check()


def test_more_keys_than_a_thread_keeps(cases):
    heads = draw_heads(cases.rng, 2, 4200, 1, 1, 4, 4)
    cases.expect(attend(cases, heads), oracle.attention_floats(*heads, 0.25), 0.01)
    cases.check(["cpu"])


def test_what_lies_past_the_lengths_does_not_matter(cases):
    heads = draw_heads(cases.rng, 3, 21)
    bias = floats(cases.rng, BATCH, 1, 1, 21)
    expected = oracle.attention_codes(
        heads[0], heads[1][:, :11], heads[2][:, :11], f32(0.25), [bias[..., :11]]
    )
    heads[1][:, 11:] = heads[2][:, 11:] = FLOAT_CORNERS[:, None, None]
    bias[..., 11:] = FLOAT_CORNERS
    cases.expect(attend(cases, heads, [bias], np.full((BATCH, 1, 1, 1), 11)), expected)
    cases.check()


def test_odd_values_give_the_same_bytes_everywhere(cases):
    heads = draw_heads(cases.rng, 2, 6, len(FLOAT_CORNERS), len(FLOAT_CORNERS), 4, 4)
    for sample, x in enumerate(heads):
        x[sample, 1, :, 2] = FLOAT_CORNERS
    cases.expect(attend(cases, heads))
    (y,) = cases.check()
    assert np.isnan(y[1, :, np.isnan(FLOAT_CORNERS)]).all()
    assert np.isfinite(y[:, :, :4]).all()


def test_float_attention(cases):
    heads = draw_heads(cases.rng, 5, 19, 4, 2, 8, 12)
    bias = floats(cases.rng, BATCH, 1, 5, 19)
    expected = oracle.attention_floats(*heads, 0.25, [bias])
    bias[1, 0, 2], expected[1, 2] = -np.inf, 0
    cases.expect(attend(cases, heads, [bias], flags=["zeroes_nans"]), expected, 1e-5)
    cases.check()
