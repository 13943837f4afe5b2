"""Attention and the fused ops around it, against ONNX Runtime, with a free batch and length."""

import numpy as np
import pytest
from onnx import helper

import qkit
from support.checks import assert_close, run_everywhere, run_onnxruntime
from support.graphs import Graph, floats

HEADS, WIDTH = 4, 6
HIDDEN = HEADS * WIDTH
SIZES = [{"N": 3, "S": 5, "L": 7, "P": 2}, {"N": 1, "S": 9, "L": 2, "P": 4}]


class Fed:
    """An input whose shape may have the names of `SIZES`, and "T" for all keys."""

    def __init__(self, *shape, dtype=np.float32, make=floats):
        self.shape, self.dtype, self.make = shape, dtype, make

    def draw(self, rng, sizes):
        return self.make(rng, *(sizes.get(it, it) for it in self.shape)).astype(self.dtype)


def integers(low, high, *shape, dtype=np.int32):
    return Fed(*shape, dtype=dtype, make=lambda rng, *sizes: rng.integers(low, high, sizes))


def flags(*shape, dtype=np.int32):
    """The first key is always visible."""
    return Fed(
        *shape, dtype=dtype, make=lambda rng, *it: (rng.random(it) < 0.6) | (np.arange(it[-1]) == 0)
    )


def build(op_type, operands, outputs, attributes):
    """`outputs` says which of the node's outputs are the model's."""
    graph = Graph(23)
    fed = {f"x{i}": it for i, it in enumerate(operands) if isinstance(it, Fed)}
    names = [
        graph.input(f"x{i}", it.shape, it.dtype) if isinstance(it, Fed) else it
        for i, it in enumerate(operands)
    ]
    domain, _, name = op_type.rpartition(".")
    graph.op(name, *names, name="node", domain=domain, **attributes)
    graph.nodes[-1].output[:] = [f"y{i}" if i in outputs else "" for i in range(max(outputs) + 1)]
    model = graph.model(*(f"y{i}" for i in outputs))
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model, fed


@pytest.fixture
def check(rng):
    def check(op_type, *operands, outputs=(0,), keys="S", **attributes):
        """`keys` names the sizes that add up to "T"."""
        model, fed = build(op_type, operands, outputs, attributes)
        loaded = qkit.load(model)
        session = qkit.Session(loaded)
        for number, sizes in enumerate(SIZES):
            sizes = {**sizes, "T": sum(sizes[name] for name in keys)}
            feeds = {name: it.draw(rng, sizes) for name, it in fed.items()}
            results = session.run(None, feeds) if number else run_everywhere(loaded, feeds)
            for actual, expected in zip(results, run_onnxruntime(model, feeds), strict=True):
                assert_close(actual, expected, 1e-5)

    return check


STATES = Fed("N", "S", HIDDEN)
PAST = Fed("N", HEADS, "P", WIDTH)
MASKS = {
    "none": "",
    "lengths": integers(1, 3, "N"),
    "keys": flags("N", "T"),
    "pairs": flags("N", "S", "T"),
}
each_mask = pytest.mark.parametrize("mask", MASKS.values(), ids=MASKS)


@pytest.mark.parametrize("groups", [1, 2, HEADS])
@pytest.mark.parametrize("is_causal", [0, 1])
def test_grouped_heads_with_a_past(check, groups, is_causal):
    new, past = Fed("N", "S", groups * WIDTH), Fed("N", groups, "P", WIDTH)
    heads = {"q_num_heads": HEADS, "kv_num_heads": groups, "is_causal": is_causal}
    mask = flags("N", 1, "S", "T", dtype=bool)
    check("Attention", STATES, new, new, mask, past, past, outputs=(0, 1, 2), keys="PS", **heads)


def test_cross_attention_with_a_relative_bias(check):
    queries, keys = Fed("N", HEADS, "S", WIDTH), Fed("N", HEADS, "L", WIDTH)
    bias = Fed(1, HEADS, "S", "L")
    check("Attention", queries, keys, Fed("N", HEADS, "L", 3), bias, scale=0.3, softcap=2.0)


def test_a_query_that_sees_no_key_gives_zeros(rng):
    x = Fed(1, 1, 2, WIDTH)
    model, fed = build("Attention", [x, x, x, np.array([[0, 0], [0, 1]], bool)], [0], {})
    feeds = {name: it.draw(rng, {}) for name, it in fed.items()}
    [y] = run_everywhere(model, feeds)
    assert y[0, 0].tolist() == [[0] * WIDTH, feeds["x2"][0, 0, 1].tolist()]


@pytest.mark.parametrize("op_type", ["Gelu", "FastGelu", "QuickGelu"])
def test_activations(check, op_type):
    check(f"com.microsoft.{op_type}", STATES)


@pytest.mark.parametrize("op_type", ["BiasGelu", "FastGelu"])
def test_activations_with_a_bias(rng, check, op_type):
    check(f"com.microsoft.{op_type}", STATES, floats(rng, HIDDEN))


@pytest.mark.parametrize("count", [1, 2, 3])
def test_skip_layer_normalization(rng, check, count):
    parameters = floats(rng, count, HIDDEN)
    check("com.microsoft.SkipLayerNormalization", STATES, STATES, *parameters, outputs=(0, 3))


@pytest.mark.parametrize("is_plain", [False, True])
def test_embed_layer_normalization(rng, check, is_plain):
    ids, (words, positions, segments) = integers(0, 12, "N", "S"), floats(rng, 3, 12, HIDDEN)
    gamma, beta = floats(rng, 2, HIDDEN)
    operands = [ids, "", words, positions, "", gamma, beta]
    if not is_plain:
        operands = [ids, ids, words, positions, segments, gamma, beta, flags("N", "S"), ids]
    check("com.microsoft.EmbedLayerNormalization", *operands, outputs=(0, 1, 2), epsilon=1e-5)


@each_mask
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_self_attention(rng, check, mask, unidirectional):
    layer = floats(rng, HIDDEN, 3 * HIDDEN) / 4, floats(rng, 3 * HIDDEN)
    options = {"num_heads": HEADS, "unidirectional": unidirectional}
    check("com.microsoft.Attention", STATES, *layer, mask, **options)


def test_self_attention_with_a_past(rng, check):
    layer = floats(rng, HIDDEN, 3 * HIDDEN) / 4, floats(rng, 3 * HIDDEN)
    operands = STATES, *layer, flags("N", "T"), Fed(2, *PAST.shape)
    options = {"num_heads": HEADS, "unidirectional": 1}
    check("com.microsoft.Attention", *operands, outputs=(0, 1), keys="PS", **options)


def test_self_attention_with_narrow_values_and_a_relative_bias(rng, check):
    widths = [HIDDEN, HIDDEN, 2 * HEADS]
    layer = floats(rng, HIDDEN, sum(widths)) / 4, floats(rng, sum(widths))
    options = {"num_heads": HEADS, "qkv_hidden_sizes": widths, "scale": 0.5}
    check("com.microsoft.Attention", STATES, *layer, "", "", Fed("N", HEADS, "S", "S"), **options)


@each_mask
def test_multi_head_attention(rng, check, mask):
    other, bias = Fed("N", "L", HIDDEN), floats(rng, 3 * HIDDEN)
    operands = STATES, other, other, bias, mask, Fed(1, HEADS, "S", "L")
    check("com.microsoft.MultiHeadAttention", *operands, keys="L", num_heads=HEADS)


def test_multi_head_attention_to_keys_that_are_split_already(rng, check):
    operands = STATES, PAST, PAST, floats(rng, 3 * HIDDEN)
    check("com.microsoft.MultiHeadAttention", *operands, num_heads=HEADS)


def test_multi_head_attention_with_a_past(check):
    operands = *[STATES] * 3, "", "", "", PAST, PAST
    options = {"num_heads": HEADS, "unidirectional": 1}
    check("com.microsoft.MultiHeadAttention", *operands, outputs=(0, 1, 2), **options)


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes", "message"),
    [
        ("Attention", [STATES] * 3, {}, "cannot split a width of 24 into 0 heads"),
        ("Attention", [PAST, PAST, PAST, "", PAST], {}, "both past keys and values"),
        ("Attention", [PAST, *[Fed("N", 3, "P", WIDTH)] * 2], {}, "4 heads cannot share 3"),
        ("com.microsoft.MultiHeadAttention", [STATES], {"num_heads": 4}, "with packed queries"),
        (
            "com.microsoft.MultiHeadAttention",
            [*[Fed(2, 5, HIDDEN)] * 3, "", integers(0, 5, 8)],
            {"num_heads": 4},
            r"a mask of shape \[8\]",
        ),
    ],
)
def test_refusals(op_type, operands, attributes, message):
    with pytest.raises(qkit.Error, match=message):
        qkit.load(build(op_type, operands, [0], attributes)[0])


def test_dynamic_quantize_matmul(rng, check):
    """These weights are too small for ONNX Runtime's sums to saturate."""
    weights, scales = rng.integers(-64, 64, (HIDDEN, 9), np.int8), floats(rng, 9) ** 2
    check("com.microsoft.DynamicQuantizeMatMul", STATES, weights, scales, "", floats(rng, 9))


def test_quantized_self_attention(rng, check):
    x = integers(0, 256, "N", "S", HIDDEN, dtype=np.uint8)
    weights = rng.integers(-64, 64, (HIDDEN, 3 * HIDDEN), np.int8)
    scales, zeros = np.float32([0.01, 0.005]), (np.uint8(120), np.int8(0))
    operands = x, weights, floats(rng, 3 * HIDDEN), *scales, flags("N", "S"), *zeros
    check("com.microsoft.QAttention", *operands, num_heads=HEADS)
