"""The fused ops of ONNX Runtime's model builder, beside ONNX Runtime."""

import numpy as np
import pytest

import qkit
from support.checks import assert_like_onnxruntime, run, saved_bytes
from support.graphs import Graph, floats

MICROSOFT = {"domain": "com.microsoft"}
HEADS, GROUPS, WIDTH = 4, 2, 16


def turns(rng, width=WIDTH):
    angles = floats(rng, 20, width // 2)
    return np.cos(angles), np.sin(angles)


def test_simplified_layer_normalizations(rng):
    graph = Graph()
    x = graph.input("x", ["B", "S", 24])
    y = graph.op("SimplifiedLayerNormalization", x, floats(rng, 24), epsilon=0.1)
    constants, names = (floats(rng, 24), floats(rng, 24)), ["normalized", "", "", "sum"]
    graph.ops("SkipSimplifiedLayerNormalization", x, y, *constants, outputs=names, **MICROSOFT)
    assert_like_onnxruntime(graph.model("normalized", "sum"), {"x": floats(rng, 2, 3, 24)})


@pytest.mark.parametrize("positions", [[[3, 9, 1], [0, 1, 2]], [4]])
@pytest.mark.parametrize("shape", [(2, 3, HEADS * WIDTH), (2, HEADS, 3, WIDTH)])
@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(rng, positions, shape, interleaved):
    graph, feeds = Graph(), {"x": floats(rng, *shape), "positions": np.int64(positions)}
    inputs = [graph.input(name, array.shape, array.dtype) for name, array in feeds.items()]
    y = graph.op("RotaryEmbedding", *inputs, *turns(rng), interleaved=interleaved, **MICROSOFT)
    assert_like_onnxruntime(graph.model(y), feeds)


def grouped_attention(rng, is_packed=False, **attributes):
    graph = Graph()
    x = graph.input("x", ["B", "S", (HEADS + 2 * GROUPS) * WIDTH])
    widths = [count * WIDTH for count in (HEADS, GROUPS, GROUPS)]
    parts = [x, "", ""] if is_packed else graph.ops("Split", x, widths, outputs=3, axis=2)
    past = [graph.input(name, ["B", GROUPS, "P", WIDTH]) for name in ("keys", "values")]
    lengths = graph.input("ends", ["B"], np.int32), graph.input("total", [], np.int32)
    tables = turns(rng) if attributes.get("do_rotary") else ()
    attributes |= {"num_heads": HEADS, "kv_num_heads": GROUPS, **MICROSOFT}
    operands = *parts, *past, *lengths, *tables
    return graph.model(*graph.ops("GroupQueryAttention", *operands, outputs=3, **attributes))


def feeds_after(rng, batch, past, tokens):
    return {
        "x": floats(rng, batch, tokens, (HEADS + 2 * GROUPS) * WIDTH),
        "keys": floats(rng, batch, GROUPS, past, WIDTH),
        "values": floats(rng, batch, GROUPS, past, WIDTH),
        "ends": np.full(batch, past + tokens - 1, np.int32),
        "total": np.array(past + tokens, np.int32),
    }


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"is_packed": True, "do_rotary": 1, "scale": 0.1},
        {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 2.0},
        {"local_window_size": 3},
    ],
    ids=str,
)
def test_group_query_attention(rng, options):
    proto = grouped_attention(rng, **options)
    for sizes in [(2, 0, 6), (2, 6, 1), (1, 4, 3)]:
        assert_like_onnxruntime(proto, feeds_after(rng, *sizes))


def test_pasts_of_unlike_lengths_fail_the_run(rng):
    feeds = feeds_after(rng, 2, 6, 1) | {"ends": np.int32([6, 4])}
    with pytest.raises(qkit.Error, match=r"GroupQueryAttention.*index 2"):
        run(grouped_attention(rng), feeds)


def test_layers_share_the_tables_of_angles(rng, tmp_path):
    graph, table = Graph(), floats(rng, 4096, WIDTH // 2)
    x, positions = graph.input("x", ["B", "S", WIDTH]), graph.input("at", ["B", "S"], np.int64)
    tables = graph.constant(np.cos(table)), graph.constant(np.sin(table))
    for _ in range(4):
        x = graph.op("RotaryEmbedding", x, positions, *tables, **MICROSOFT)
    assert len(saved_bytes(qkit.load(graph.model(x)), tmp_path)) < 3 * table.nbytes
