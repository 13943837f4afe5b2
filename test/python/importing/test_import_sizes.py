"""Symbolic sizes that become data, and shapes that the user gives."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

import qkit
from qkit._cli import main
from support.checks import (
    assert_close,
    assert_like_onnxruntime,
    assert_same,
    run,
    run_everywhere,
    run_onnxruntime,
)
from support.graphs import Graph, classifier, floats, integers
from support.tflite_graphs import Graph as TfliteGraph


def sizes(graph, x, start, end):
    return graph.op("Slice", graph.op("Shape", x), [start], [end])


def size(graph, x, axis):
    return graph.op("Gather", graph.op("Shape", x), np.int64(axis))


def as_floats(graph, x):
    return graph.op("Cast", x, to=TensorProto.FLOAT)


def encoder(rng):
    """Returns the start of a BERT: two lookups, and attention with a mask."""
    graph = Graph()
    words, mask = (graph.input(name, ["N", "T"], np.int64) for name in ("words", "mask"))
    positions = graph.op("Slice", np.arange(9)[np.newaxis], [0], sizes(graph, mask, 1, 2), [1])
    rows = [graph.op("Gather", floats(rng, 9, 6), indices) for indices in (words, positions)]
    x = graph.op("Add", *rows)
    heads = graph.op("Reshape", x, graph.op("Concat", sizes(graph, words, 0, 2), [2, 3], axis=0))
    values, keys = (graph.op("Transpose", heads, perm=[0, 2, *last]) for last in ([1, 3], [3, 1]))
    offsets = graph.op("Unsqueeze", as_floats(graph, mask), [1, 2])
    scores = graph.op("Softmax", graph.op("Add", graph.op("MatMul", values, keys), offsets))
    y = graph.op("Transpose", graph.op("MatMul", scores, values), perm=[0, 2, 1, 3])
    return graph.model(
        graph.op("Reshape", y, graph.op("Concat", sizes(graph, mask, 0, 2), [6], axis=0))
    )


def test_an_encoder_takes_any_batch_and_length(rng):
    proto = encoder(rng)
    model = qkit.load(proto)
    for shape, runner in [((3, 5), run_everywhere), ((1, 9), run)]:
        feeds = {"words": rng.integers(0, 9, shape), "mask": rng.integers(-3, 1, shape)}
        assert_close(runner(model, feeds)[0], run_onnxruntime(proto, feeds)[0])
    with pytest.raises(qkit.Error, match="at most 9, but got 10"):
        run(model, dict.fromkeys(feeds, np.zeros((1, 10), np.int64)), "reference")


def count_up(graph, x, rng):
    return graph.op("Range", np.int64(1), size(graph, x, 1), np.int64(2))


def count_in_int32(graph, x, rng):
    return graph.op("Range", np.int32(0), graph.op("Cast", size(graph, x, 1), to=6), np.int32(1))


def count_a_product(graph, x, rng):
    return graph.op("Range", np.int64(0), graph.op("Size", x), np.int64(1))


def leading_rows(graph, x, rng):
    return graph.op(
        "Add", x, graph.op("Slice", floats(rng, 1, 8, 4), [0], sizes(graph, x, 1, 2), [1])
    )


def causal_mask(graph, x, rng):
    length = sizes(graph, x, 1, 2)
    ends = graph.op("Concat", length, length, axis=0)
    return graph.op("Slice", np.tri(8, dtype=bool)[np.newaxis], [0, 0], ends, [1, 2])


def class_token(graph, x, rng):
    shape = graph.op("Concat", sizes(graph, x, 0, 1), [1, 1], axis=0)
    return graph.op("Concat", graph.op("Expand", floats(rng, 1, 1, 4), shape), x, axis=1)


def expanded_codes(graph, x, rng):
    return graph.op("Expand", integers(rng, np.int8, 4), graph.op("Shape", x))


def sevens(graph, x, rng):
    value = numpy_helper.from_array(np.int64([7]))
    return graph.op("ConstantOfShape", sizes(graph, x, 0, 2), value=value)


def tiled_by_the_batch(graph, x, rng):
    return graph.op(
        "Tile", floats(rng, 2, 3), graph.op("Concat", sizes(graph, x, 0, 1), [2], axis=0)
    )


def whole_shape(graph, x, rng):
    return graph.op("Shape", x)


def divided_by_a_root(graph, x, rng):
    longer = graph.op("Add", size(graph, x, 1), np.int64(3))
    return graph.op("Div", x, graph.op("Sqrt", as_floats(graph, longer)))


def axes_that_all_move(graph, x, rng):
    return graph.op("Reshape", x, graph.op("Concat", [1], sizes(graph, x, 0, 2), [2, 2], axis=0))


@pytest.mark.parametrize(
    "compute",
    [
        *(count_up, count_in_int32, count_a_product, leading_rows, causal_mask, class_token),
        *(
            expanded_codes,
            sevens,
            tiled_by_the_batch,
            whole_shape,
            divided_by_a_root,
            axes_that_all_move,
        ),
    ],
)
def test_sizes_as_data(rng, compute):
    graph = Graph()
    proto = graph.model(compute(graph, graph.input("x", ["N", "T", 4]), rng))
    session = qkit.Session(proto, "reference")
    for shape in [(3, 5, 4), (1, 8, 4)]:
        feeds = {"x": floats(rng, *shape)}
        [actual], [expected] = session.run(None, feeds), run_onnxruntime(proto, feeds)
        (assert_close if expected.dtype == np.float32 else assert_same)(actual, expected)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("is_doubled", [False, True])
def test_resizing_to_a_symbolic_size(rng, mode, is_doubled):
    graph = Graph()
    x = graph.input("x", ["N", 3, "H", "W"])
    small = graph.op("Conv", x, floats(rng, 3, 3, 3, 3), strides=[2, 2], pads=[1] * 4)
    image = graph.op("Mul", sizes(graph, small, 2, 4), [2]) if is_doubled else sizes(graph, x, 2, 4)
    shape = graph.op("Concat", sizes(graph, small, 0, 2), image, axis=0)
    model = graph.model(graph.op("Resize", small, "", "", shape, mode=mode))
    assert_like_onnxruntime(model, {"x": floats(rng, 2, 3, 7, 10)})
    assert ("scale" in str(qkit.load(model))) == is_doubled


@pytest.mark.parametrize("name", ["?", "None"])
def test_dimensions_without_a_proper_name_are_not_taken_for_equal(rng, name):
    graph = Graph()
    a, b = (graph.input(port, [1, 1, 2, name]) for port in "ab")
    model = graph.model(graph.op("Resize", a, "", "", graph.op("Shape", b)))
    assert_like_onnxruntime(model, {"a": floats(rng, 1, 1, 2, 3), "b": floats(rng, 1, 1, 2, 6)})


def up_to_the_root():
    graph = Graph()
    x = graph.input("x", [2, "T"])
    end = graph.op("Cast", graph.op("Sqrt", as_floats(graph, sizes(graph, x, 1, 2))), to=7)
    return graph.model(graph.op("Slice", x, [0], end, [1], name="cut"))


def test_a_refusal_suggests_fixing_the_shape(rng):
    proto = up_to_the_root()
    with pytest.raises(qkit.Error, match=r"symbolic.*'cut'\n.*shapes=.*--shape"):
        qkit.load(proto)
    x = floats(rng, 2, 5)
    assert_same(run(qkit.load(proto, shapes={"x": (2, 5)}), {"x": x})[0], x[:, :2])
    assert proto == up_to_the_root()


def test_shapes_replace_those_of_the_file(rng):
    proto = classifier(rng, shape=(1, 3, 4, 4))
    model = qkit.load(proto, shapes={"x": ["N", 3, None, np.int64(9)]})
    assert qkit.Session(model).get_inputs()[0].shape == ["N", 3, None, 9]
    feeds = {"x": floats(rng, 2, 3, 7, 9)}
    proto.graph.input[0].type.tensor_type.ClearField("shape")
    assert_close(run(model, feeds, "reference")[0], run_onnxruntime(proto, feeds)[0])
    assert "float32[1, 3, 5, 5]" in repr(qkit.load(proto, shapes={"x": [1, 3, 5, 5]}))


def test_shapes_of_a_tflite_model(tmp_path):
    graph, path = TfliteGraph(), tmp_path / "model.tflite"
    path.write_bytes(graph.content(graph.op("RELU", graph.input("x", [1, 2]))))
    assert qkit.Session(qkit.load(path, shapes={"x": ["N", 5]})).get_inputs()[0].shape == ["N", 5]
    with pytest.raises(qkit.Error, match="has rank 2"):
        qkit.load(path, shapes={"x": [5]})


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([1, 3, 8, 8], "shapes must be a dict"),
        ({"y": [1]}, "shapes names 'y', but the inputs are 'x'"),
        ({"constant0": [1]}, "shapes names 'constant0'"),
        ({"x": 8}, "the shape of 'x' must be a list"),
        ({"x": [1, 3, 8]}, "input 'x' has rank 4"),
        ({"x": [1, 3, 8, -1]}, "must be positive integers"),
        ({"x": [1, 3, 8, 8.0]}, "must be positive integers"),
        ({"x": [1, 3, 8, 2**70]}, "must be positive integers"),
        ({"x": [1, 5, 8, 8]}, "'conv1'"),
    ],
)
def test_bad_shapes(rng, shapes, message):
    with pytest.raises(qkit.Error, match=message):
        qkit.load(classifier(rng), shapes=shapes)


def test_an_imported_model_takes_no_shapes(rng):
    with pytest.raises(qkit.Error, match="only to an ONNX or TFLite model"):
        qkit.load(qkit.load(classifier(rng)), shapes={"x": [1, 3, 8, 8]})


def test_the_flag(rng, tmp_path, capsys):
    path = str(tmp_path / "model.onnx")
    onnx.save(classifier(rng), path)
    assert main(["inspect", path, "--shape", "x=B,3,?,12"]) == 0
    assert "float32[B, 3, ?, 12]" in capsys.readouterr().out
    for flags, message in [
        (["1,3,8,8"] * 2, "--shape"),
        (["x=1,-3"], "must be like"),
        (["x=1"] * 2, "twice"),
    ]:
        assert main(["inspect", path, *(f"--shape={flag}" for flag in flags)]) == 1
        assert message in capsys.readouterr().err
