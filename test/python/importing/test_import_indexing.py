"""Gathers, scatters, running sums and triangles, at sizes that only a run tells."""

import numpy as np
import pytest

import qkit
from support.checks import assert_close, assert_same, run, run_onnxruntime
from support.graphs import Graph, floats


def fed(op_type, *inputs, opset=20, **attributes):
    """Returns one node and its feeds. The first two axes of each input are symbolic."""
    graph, feeds = Graph(opset), {}
    for position, array in enumerate(inputs):
        is_index = op_type.endswith("ND") and position == 1
        free = min(2, array.ndim - is_index)
        shape = [None] * free + list(array.shape[free:])
        feeds[graph.input(f"x{position}", shape, array.dtype)] = array
    return graph.model(graph.op(op_type, *feeds, name="node", **attributes)), feeds


def check(model, feeds, compare=assert_same):
    compare(run(model, feeds, "reference")[0], run_onnxruntime(model, feeds)[0])


def indices_into(rng, sizes, *shape):
    return np.stack([rng.integers(-size, size, shape) for size in sizes], axis=-1)


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8, np.bool_])
@pytest.mark.parametrize(("batch_dims", "depth"), [(0, 1), (0, 2), (0, 4), (1, 2), (2, 1)])
def test_gather_nd(rng, dtype, batch_dims, depth):
    x = rng.integers(0, 3, (2, 3, 4, 5)).astype(dtype)
    indices = indices_into(rng, x.shape[batch_dims:][:depth], *x.shape[:batch_dims], 6)
    check(*fed("GatherND", x, indices, batch_dims=batch_dims))


@pytest.mark.parametrize("op_type", ["GatherND", "ScatterND"])
def test_an_index_beyond_one_axis_does_not_reach_the_next_row(rng, op_type):
    updates = [floats(rng, 1)] * (op_type == "ScatterND")
    with pytest.raises(qkit.Error, match=r"'node'.* 4"):
        run(*fed(op_type, floats(rng, 3, 4), np.int64([[0, 4]]), *updates), "reference")


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("shape", [(3, 4, 5), (2, 1, 3)])
def test_gather_elements(rng, axis, shape):
    x = floats(rng, 3, 4, 5)
    check(*fed("GatherElements", x, rng.integers(-3, 3, shape), axis=axis))


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.int8])
@pytest.mark.parametrize("reduction", ["none", "add", "mul", "min", "max"])
def test_scatter_nd(rng, dtype, reduction):
    x, updates = (rng.integers(-3, 4, shape).astype(dtype) for shape in [(3, 4, 2), (9, 2)])
    indices = indices_into(rng, x.shape[:2], 9)
    ufunc = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}
    expected = x.copy()
    for (row, column), update in zip(indices, updates, strict=True):
        expected[row, column] = ufunc.get(reduction, lambda _, u: u)(expected[row, column], update)
    [y] = run(*fed("ScatterND", x, indices, updates, reduction=reduction), "reference")
    np.testing.assert_array_equal(y, expected, strict=True)


@pytest.mark.parametrize("exclusive", [0, 1])
@pytest.mark.parametrize("reverse", [0, 1])
def test_cumsum(rng, exclusive, reverse):
    graph = Graph()
    x = graph.input("x", ["N", "S"], np.int64)
    y = graph.op("CumSum", x, np.int32(-1), exclusive=exclusive, reverse=reverse)
    check(graph.model(y), {"x": rng.integers(-9, 9, (2, 7))})


@pytest.mark.parametrize("upper", [0, 1])
@pytest.mark.parametrize("diagonal", [-2, 0, 1, 9])
def test_trilu(rng, upper, diagonal):
    check(*fed("Trilu", floats(rng, 4, 6), np.array(diagonal), upper=upper))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij, ...jk", [(2, 1, 4, 5), (3, 5, 6)]),
        ("i,j->ji", [(3,), (4,)]),
        ("ab,bc,cd->da", [(2, 3), (3, 4), (4, 5)]),
        ("abc,bd->d", [(2, 3, 4), (3, 5)]),
        ("iji->j", [(3, 4, 3)]),
        ("ba", [(2, 3)]),
        ("ii", [(3, 3)]),
    ],
)
def test_einsum(rng, equation, shapes):
    operands = [floats(rng, *shape) for shape in shapes]
    [y] = run(*fed("Einsum", *operands, equation=equation), "reference")
    assert_close(y, np.asarray(np.einsum(equation, *operands)))


@pytest.mark.parametrize("equation", ["ij,jk", "ijk", "ij->k", "ij->ii", "i1", "...ijk", "i..j"])
def test_an_equation_that_does_not_suit(rng, equation):
    with pytest.raises(qkit.Error, match=r"does not suit inputs of ranks \[2\]"):
        qkit.load(fed("Einsum", floats(rng, 2, 2), equation=equation)[0])


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("width", [0, 4])
def test_rotary_embedding(rng, interleaved, width):
    caches = floats(rng, 2, 9, (width or 8) // 2)
    attributes = {"interleaved": interleaved, "num_heads": 3, "rotary_embedding_dim": width}
    inputs = floats(rng, 2, 5, 24), *caches, rng.integers(0, 9, (2, 5))
    check(*fed("RotaryEmbedding", *inputs, opset=23, **attributes), assert_close)


def test_group_normalization_with_a_scale_for_each_group(rng):
    x, (scale, bias) = floats(rng, 2, 6, 4, 5), floats(rng, 2, 3, 1)
    graph = Graph(18)
    source = graph.input("x", ["N", 6, "H", "W"])
    y = graph.op("GroupNormalization", source, scale.ravel(), bias.ravel(), num_groups=3)
    groups = x.reshape(2, 3, -1)
    centred = groups - groups.mean(2, keepdims=True)
    expected = centred / np.sqrt(groups.var(2, keepdims=True) + np.float32(1e-5)) * scale + bias
    assert_close(run(graph.model(y), {"x": x}, "reference")[0], expected.reshape(x.shape))


def read_by_counters(rows, columns, is_swapped=False):
    """Returns `mask[arange(rows)[:, None], arange(columns)]`, as PyTorch exports it."""
    graph = Graph()
    mask, like = graph.input("mask", ["B", "T"]), graph.input("like", [rows, columns])
    shape = graph.op("Shape", like)
    parts = []
    for axis in (0, 1):
        counter = graph.op("Range", 0, graph.op("Gather", shape, axis), 1)
        grid = graph.op("Expand", graph.op("Unsqueeze", counter, [1 - axis]), shape)
        parts.append(graph.op("Unsqueeze", grid, [-1]))
    indices = graph.op("Concat", *parts[:: -1 if is_swapped else 1], axis=-1)
    return graph.model(graph.op("GatherND", mask, indices, name="node"))


@pytest.mark.parametrize("columns", ["S", 3])
@pytest.mark.parametrize("is_swapped", [False, True])
def test_a_mask_that_is_read_in_order_needs_no_gather(rng, columns, is_swapped):
    proto = read_by_counters("B", columns, is_swapped)
    assert ("qkit.gather" in str(qkit.load(proto))) == is_swapped
    for length in (4, 6):
        check(proto, {"mask": floats(rng, 4, length), "like": floats(rng, 4, 3)})
    with pytest.raises(qkit.Error, match="'node'"):
        run(proto, {"mask": floats(rng, 4, 2), "like": floats(rng, 4, 3)}, "reference")
