"""Slices, gathers, pads and resizes of computed tensors, whose sizes may be symbolic."""

import numpy as np
import pytest
from onnx import helper

import qkit
from support.checks import assert_like_onnxruntime, assert_same, run, run_onnxruntime
from support.code_steps import assert_within_a_step, float_steps, ops_of
from support.graphs import Graph, between, codes, floats, integers, pick, single_op

END = 2**63 - 1
IMAGES = (2, 4, 5, 6)
SYMBOLIC = ("N", 4, "H", "W")


def one_op(op_type, shape, *constants, dtype=np.float32, opset=19, **attributes):
    graph = Graph(opset)
    x = graph.input("x", shape, dtype)
    return graph.model(graph.op(op_type, x, *constants, name="node", **attributes))


def values(rng, dtype, *shape):
    if dtype is np.bool_:
        return floats(rng, *shape) > 0
    return floats(rng, *shape) if dtype is np.float32 else integers(rng, dtype, *shape)


def assert_moves_like_onnxruntime(model, feeds):
    pairs = zip(run(model, feeds, "reference"), run_onnxruntime(model, feeds), strict=True)
    for actual, expected in pairs:
        assert_same(actual, expected)


def split(graph, x, count, axis):
    outputs = [f"{x} part {index}" for index in range(count)]
    graph.nodes.append(helper.make_node("Split", [x], outputs, axis=axis))
    return outputs


@pytest.mark.parametrize("shape", [IMAGES, SYMBOLIC])
@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int64])
@pytest.mark.parametrize(
    ("op_type", "constants", "attributes"),
    [
        ("Slice", ([1, -4], [END, -1], [1, 3]), {}),
        ("Slice", ([-1, -99], [-END, -END], [2, 3], [-2, -1]), {}),
        ("Gather", (np.int64(-1),), {"axis": 2}),
        ("Gather", (np.int32([[4, 0], [-2, 0]]),), {"axis": 3}),
        ("Gather", ([3, 3, 1],), {"axis": 1}),
        ("Tile", ([2, 3, 1, 2],), {}),
        ("Expand", ([3, 1, 1, 1, 1],), {}),
        ("Pad", ([0, 1, 2, 0, 1, 0, 0, 3],), {}),
        ("Pad", ([0, 0, -1, 2, 0, -2, 1, -1],), {}),
        ("Pad", ([2, 1, 0, 3], "", [2, -1]), {"mode": "reflect"}),
        ("Pad", ([2, 1, 0, 3], "", [2, -1]), {"mode": "edge"}),
        ("Pad", ([2, 1, 0, 3], "", [2, -1]), {"mode": "wrap"}),
        ("Pad", ([0, 1, 2, 0, 0, 0, 1, 3], "seven"), {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_moves(rng, shape, dtype, op_type, constants, attributes):
    operands = [dtype(7) if isinstance(it, str) and it else it for it in constants]
    model = one_op(op_type, shape, *operands, dtype=dtype, **attributes)
    assert_moves_like_onnxruntime(model, {"x": values(rng, dtype, *IMAGES)})


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_a_split_takes_all_of_a_free_axis(rng, target):
    graph = Graph()
    model = graph.model(*split(graph, graph.input("x", ["N", "T"]), 2, axis=1))
    assert_moves_like_onnxruntime(model, {"x": floats(rng, 3, 6)})
    session = qkit.Session(model, target)
    assert [part.shape for part in session.run(None, {"x": floats(rng, 3, 4)})] == [(3, 2)] * 2
    with pytest.raises(qkit.Error, match=r"Split.* of 4, but got 5; the inputs have N = 3, T = 5"):
        session.run(None, {"x": floats(rng, 3, 5)})


def test_a_table_of_positions_must_be_long_enough(rng):
    graph = Graph()
    x = graph.input("x", ["T", 2])
    length = graph.op("Shape", x, end=1)
    model = graph.model(graph.op("Add", x, graph.op("Slice", floats(rng, 8, 2), [0], length)))
    assert_like_onnxruntime(model, {"x": floats(rng, 8, 2)})
    with pytest.raises(qkit.Error, match="at most 8, but got 9; the inputs have T = 9"):
        run(model, {"x": floats(rng, 9, 2)})


def test_the_data_of_gather_elements_does_not_broadcast(rng):
    graph = Graph()
    x, indices = graph.input("x", ["N", 4]), graph.input("indices", ["M", 2], np.int64)
    model = graph.model(graph.op("GatherElements", x, indices, axis=1))
    with pytest.raises(qkit.Error, match="at most 1, but got 3"):
        run(model, {"x": floats(rng, 1, 4), "indices": np.ones((3, 2), np.int64)})


def test_an_empty_slice_drops_out_of_a_concat(rng):
    graph = Graph()
    x = graph.input("x", [2, 3])
    model = graph.model(graph.op("Concat", graph.op("Slice", x, [3], [9], [1]), x, axis=1))
    assert_moves_like_onnxruntime(model, {"x": floats(rng, 2, 3)})


@pytest.mark.parametrize("index", [5, -6])
def test_an_index_beyond_a_symbolic_axis_fails_the_run(rng, index):
    model = qkit.load(one_op("Gather", SYMBOLIC, np.int64(index), axis=2))
    with pytest.raises(qkit.Error, match="'node'"):
        run(model, {"x": floats(rng, *IMAGES)}, "reference")


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize(
    ("dtype", "is_constant"),
    [
        *((dtype, False) for dtype in (np.float32, np.bool_, np.int8)),
        *((dtype, True) for dtype in (np.float32, np.bool_, np.int8, np.uint8, np.int32, np.int64)),
    ],
)
def test_computed_indices(rng, axis, dtype, is_constant):
    graph, table = Graph(), values(rng, dtype, 4, 5, 6)
    source = table if is_constant else graph.input("x", table.shape, dtype)
    model = graph.model(graph.op("Gather", source, graph.input("i", ["N", 3], np.int64), axis=axis))
    feeds = {"i": rng.integers(-4, 4, (2, 3))} | ({} if is_constant else {"x": table})
    assert_moves_like_onnxruntime(model, feeds)


def shuffle(graph, x):
    """Adds what torchvision's ShuffleNet exports."""
    batch, image = (graph.op("Slice", graph.op("Shape", x), [a], [b]) for a, b in [(0, 1), (2, 4)])
    y = graph.op("Reshape", x, graph.op("Concat", batch, [2, 6], image, axis=0))
    y = graph.op("Transpose", y, perm=[0, 2, 1, 3, 4])
    return [graph.op("Reshape", y, graph.op("Concat", batch, [-1], image, axis=0))]


def shuffle_and_halve(graph, x):
    return split(graph, *shuffle(graph, x), 2, axis=1)


def deal_out(graph, x):
    """Gives the even and the odd channels, by way of a shape that mixes them with the batch."""
    y = graph.op("Transpose", graph.op("Reshape", x, [-1, 2, 30]), perm=[1, 0, 2])
    y = graph.op("Reshape", y, [2, -1, 6, 5, 6])
    return [graph.op("Gather", y, np.int64(half)) for half in (0, 1)]


def shuffle_codes(graph, x):
    meaning = codes(0.05, 120)
    for op_type, constants, attributes in [
        ("Reshape", [[-1, 3, 4, 5, 6]], {}),
        ("Transpose", [], {"perm": [0, 2, 1, 3, 4]}),
        ("Reshape", [[-1, 12, 5, 6]], {}),
    ]:
        x = graph.op(
            op_type, graph.dequantize(graph.quantize(x, meaning), meaning), *constants, **attributes
        )
    return [x]


@pytest.mark.parametrize(
    ("moves", "shape"),
    [
        (shuffle, IMAGES),
        (shuffle, SYMBOLIC),
        (shuffle_and_halve, SYMBOLIC),
        (deal_out, (1, 4, 5, 6)),
        (deal_out, ("N", 4, 5, 6)),
        (shuffle_codes, ("N", 4, 5, 6)),
    ],
)
def test_a_channel_shuffle_is_one_take(rng, moves, shape):
    graph = Graph()
    parts = moves(graph, graph.op("Conv", graph.input("x", shape), floats(rng, 12, 4, 1, 1)))
    mixed = [graph.op("Conv", part, floats(rng, 3, 12 // len(parts), 1, 1)) for part in parts]
    model = graph.model(graph.op("Sum", *mixed))
    assert_like_onnxruntime(model, {"x": floats(rng, 1 if shape[0] == 1 else 2, 4, 5, 6)})
    inner = ops_of(model)[1:-1]
    assert inner.count("take") == len(parts)
    assert not {"transpose", "reshape", "slice"} & set(inner)


def random_move(rng, graph, y, array, kind, axis):
    """Moves a tensor and the array that it should equal."""
    before, (size, *after) = array.shape[:axis], array.shape[axis:]
    part = pick(rng, *(n for n in range(1, size + 1) if size % n == 0))
    if kind in ("cut", "join"):
        array = array.reshape(*before, *([part, -1, *after] if kind == "cut" else [-1, *after[1:]]))
        return graph.op("Reshape", y, list(array.shape)), array
    if kind == "swap" and after:
        order = [*range(axis), axis + 1, axis, *range(axis + 2, array.ndim)]
        return graph.op("Transpose", y, perm=order), array.transpose(order)
    if kind == "gather":
        indices = rng.integers(-size, size, pick(rng, [1], [size], [4]))
        return graph.op("Gather", y, indices, axis=axis), array.take(indices, axis)
    return graph.op("Slice", y, [part - 1], [size], [axis]), array.take(range(part - 1, size), axis)


def test_random_chains_of_moves(rng):
    shortened = 0
    for _ in range(200):
        graph, x = Graph(), floats(rng, 2, 12, 4)
        y, expected = graph.input("x", x.shape), x
        for _ in range(between(rng, 1, 4)):
            axis, middle = between(rng, 0, expected.ndim - 1), pick(rng, "swap", "gather", "slice")
            for kind in pick(
                rng, ["cut", "swap", "join"], ["cut", middle, "join"], [middle], ["cut"], ["join"]
            ):
                y, expected = random_move(rng, graph, y, expected, kind, axis)
        model = qkit.load(graph.model(y))
        assert_same(run(model, {"x": x}, "reference")[0], np.ascontiguousarray(expected))
        shortened += len(graph.nodes) > 2 and ops_of(model) == ["take"]
    assert shortened > 10


@pytest.mark.parametrize(
    ("op_type", "attributes", "pads", "is_folded"),
    [
        ("Conv", {"pads": [1, 0, 0, 2]}, [0, 0, 2, 1, 0, 0, 0, 1], True),
        ("Conv", {"auto_pad": "VALID"}, [0, 0, 2, 1, 0, 0, 0, 1], True),
        ("Conv", {"auto_pad": "SAME_UPPER"}, [0, 0, 2, 1, 0, 0, 0, 1], False),
        ("Conv", {}, [1, 0, 2, 1, 0, 0, 0, 1], False),
        ("AveragePool", {"strides": [2, 2]}, [0, 0, 1, 1, 0, 0, 1, 2], True),
        ("AveragePool", {"pads": [1] * 4}, [0, 0, 1, 1, 0, 0, 1, 1], False),
        ("AveragePool", {"strides": [3, 3], "ceil_mode": 1}, [0, 0, 0, 0, 0, 0, 2, 2], False),
        ("AveragePool", {}, [0, 0, 3, 0, 0, 0, 0, 0], False),
        ("MaxPool", {}, [0, 0, 1, 1, 0, 0, 1, 1], False),
    ],
)
def test_zeros_before_a_window(rng, op_type, attributes, pads, is_folded):
    graph = Graph()
    padded = graph.op("Pad", graph.input("x", SYMBOLIC), pads)
    weights = [floats(rng, 3, 4, 3, 3)] * (op_type == "Conv")
    model = graph.model(graph.op(op_type, padded, *weights, kernel_shape=[3, 3], **attributes))
    assert_like_onnxruntime(model, {"x": floats(rng, *IMAGES) - 2})
    assert ("pad" not in ops_of(model)) == is_folded


@pytest.mark.parametrize(("value", "is_folded"), [(9, True), (0, False)])
def test_a_zero_point_before_a_convolution_of_codes(rng, value, is_folded):
    graph = Graph()
    x = graph.op("Pad", graph.input("x", IMAGES, np.uint8), [0, 0, 1, 1] * 2, np.uint8(value))
    model = graph.model(
        graph.op("ConvInteger", x, integers(rng, np.uint8, 3, 4, 3, 3), np.uint8(9))
    )
    assert_moves_like_onnxruntime(model, {"x": integers(rng, np.uint8, *IMAGES)})
    assert ("pad" not in ops_of(model)) == is_folded


@pytest.mark.parametrize("shape", [IMAGES, SYMBOLIC])
@pytest.mark.parametrize(
    "coordinates", ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(rng, shape, coordinates, mode):
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
    scales = np.float32([1, 1, 2, 3] if coordinates == "align_corners" else [1, 1, 0.7, 1.75])
    for inputs in [("", scales), ("", "", [2, 4, 8, 3])]:
        model = one_op("Resize", shape, *inputs, **attributes)
        assert_like_onnxruntime(model, {"x": floats(rng, *IMAGES)})


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resizing_in_old_opsets(rng, mode):
    x = floats(rng, *IMAGES)
    for model in [
        single_op("Upsample", x, opset=7, mode=mode, scales=[1.0, 1.0, 2.0, 1.5]),
        single_op("Upsample", x, np.float32([1, 1, 2.5, 3]), opset=9, mode=mode),
        single_op("Resize", x, np.float32([1, 1, 0.6, 1.5]), opset=10, mode=mode),
    ]:
        assert_like_onnxruntime(model, {"x": x})


@pytest.mark.parametrize(("mode", "height"), [("nearest", 2), ("linear", 1), ("linear", 2)])
def test_a_resize_between_roundings(rng, mode, height):
    graph, meaning = Graph(), codes(0.05, 120)
    x = graph.dequantize(graph.input("x", IMAGES, np.uint8), meaning)
    y = graph.op("Resize", x, "", np.float32([1, 1, height, 2]), mode=mode)
    model = graph.model(graph.quantize(y, meaning))
    feeds = {"x": integers(rng, np.uint8, *IMAGES)}
    assert_within_a_step(run(model, feeds, "reference")[0], run_onnxruntime(model, feeds)[0])
    assert (mode, height) == ("linear", 2) or float_steps(model) == []


@pytest.mark.parametrize(
    ("op_type", "constants", "attributes", "message"),
    [
        ("Slice", ([0], [1], [1], [0]), {}, "a step cannot be 0"),
        ("Gather", ([4],), {"axis": 1}, "index 4 is out of range for size 4"),
        ("Pad", ([1, 1],), {}, "two pads for each of 4 axes"),
        ("Pad", ([0] * 8, np.float32([1, 2])), {}, "must have one value"),
        ("Tile", ([1, 2**40, 1, 1],), {}, "2^40 elements"),
        ("Expand", ([3, 1, 1],), {}, "cannot broadcast [2, 4, 5, 6] to [3, 1, 1]"),
        ("Resize", (), {}, "either scales or sizes"),
        ("Resize", ("", np.float32([1, 1, 0, 2])), {}, "4 positive scales"),
        ("Resize", ("", "", [2, 2]), {}, "4 positive sizes"),
        (
            "Resize",
            ("", np.float32([1, 1, 0.5, 1])),
            {"coordinate_transformation_mode": "align_corners"},
            "align_corners and a scale that gives no whole size",
        ),
    ],
)
def test_what_cannot_be_imported_is_named(op_type, constants, attributes, message):
    with pytest.raises(qkit.Error, match="'node'") as caught:
        qkit.load(one_op(op_type, IMAGES, *constants, **attributes))
    assert message in str(caught.value)
