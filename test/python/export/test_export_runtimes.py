"""What runtimes get wrong in the obvious form of an op, and what a file says of itself."""

import numpy as np
import onnx
import onnxruntime
import pytest

import qkit
from support.checks import PLAIN, assert_close, run, run_onnxruntime, sqnr
from support.code_steps import run_exact_mode
from support.exports import export, run_openvino, run_optimized
from support.graphs import Graph, classifier, floats, single_op

RUNTIMES = {
    "onnxruntime": lambda path, feeds: run_optimized(path, feeds)[0][0],
    "openvino": lambda path, feeds: run_openvino(path, feeds)[0],
}


@pytest.fixture(params=RUNTIMES)
def runtime(request):
    return RUNTIMES[request.param]


def between_convolutions(rng, shape, op_type, *constants, channels=8, opset=19, **attributes):
    graph = Graph(opset)
    y = graph.op("Conv", graph.input("x", shape), floats(rng, 8, 3, 1, 1), floats(rng, 8))
    y = graph.op(op_type, y, *constants, **attributes)
    return graph.model(graph.op("Conv", y, floats(rng, 4, channels, 1, 1)))


def assert_export_is_like_the_source(runtime, source, samples, folder, **options):
    path, feeds = export(qkit.quantize(source, samples, **options), folder), {"x": samples}
    assert sqnr(runtime(path, feeds), run_onnxruntime(source, feeds)[0]) > 28


@pytest.mark.parametrize("pads", [[0, 2, 0, 0, 0, 1, 0, 0], [0, 0, 1, 0, 0, 0, 2, 0]])
def test_a_pad_of_codes_with_a_zero_point(rng, tmp_path, runtime, pads):
    channels = 8 + pads[1] + pads[5]
    source = between_convolutions(rng, ["N", 3, 6, 6], "Pad", np.int64(pads), channels=channels)
    assert_export_is_like_the_source(runtime, source, floats(rng, 8, 3, 6, 6), tmp_path)


@pytest.mark.parametrize("offset", [None, 2])
def test_negative_factors_before_a_rounding(rng, tmp_path, runtime, offset):
    graph, factors = Graph(), np.float32([1.25, -1, 0.75, -0.5]).reshape(4, 1, 1)
    y = graph.op("Mul", graph.input("x", ["N", 4, 6, 6]), factors)
    y = graph.op("Add", y, np.float32(offset)) if offset else y
    source = graph.model(graph.op("Conv", y, floats(rng, 4, 4, 1, 1)))
    assert_export_is_like_the_source(runtime, source, floats(rng, 8, 4, 6, 6), tmp_path)


def test_float_ops_after_an_integer_convolution_with_no_bias(rng, tmp_path, runtime):
    graph = Graph()
    y = graph.op("Conv", graph.input("x", ["N", 1, 6, 6]), floats(rng, 2, 1, 3, 3))
    source = graph.model(graph.op("Mul", y, y))
    assert_export_is_like_the_source(runtime, source, floats(rng, 8, 1, 6, 6), tmp_path, **PLAIN)


@pytest.mark.parametrize("shape", [["N", 3, 8, 8], ["N", 3, "H", "W"]])
@pytest.mark.parametrize("pad", [0, 1])
def test_an_average_does_not_count_what_overhangs_its_padding(rng, tmp_path, runtime, pad, shape):
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [pad] * 4}
    source = between_convolutions(
        rng, shape, "AveragePool", ceil_mode=1, count_include_pad=1, **window
    )
    assert_export_is_like_the_source(runtime, source, floats(rng, 8, 3, 8, 8), tmp_path)
    path, feeds = export(qkit.load(source), tmp_path), {"x": floats(rng, 2, 3, 8, 8)}
    [expected] = run_onnxruntime(source, feeds)
    assert_close(runtime(path, feeds), expected)
    assert_close(run(path, feeds, "reference")[0], expected)


@pytest.mark.parametrize("rounding", ["floor", "round_prefer_floor"])
def test_centred_nearest_pixels_by_a_scale(rng, tmp_path, runtime, rounding):
    modes = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": rounding}
    inputs = np.float32([]), np.float32([1, 1, 1.5, 2])
    source = between_convolutions(rng, ["N", 3, "H", "W"], "Resize", *inputs, opset=11, **modes)
    assert_export_is_like_the_source(runtime, source, floats(rng, 4, 3, 10, 7), tmp_path)


@pytest.mark.parametrize(
    ("coordinates", "rounding"),
    [
        ("asymmetric", "floor"),
        ("half_pixel", "round_prefer_floor"),
        ("pytorch_half_pixel", "round_prefer_ceil"),
        ("tf_half_pixel_for_nn", "floor"),
        ("align_corners", "ceil"),
    ],
)
def test_nearest_pixels_of_a_symbolic_size(tmp_path, runtime, coordinates, rounding):
    graph = Graph(opset=11)
    x, like = graph.input("x", [1, "n"]), graph.input("like", [1, "m"])
    modes = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    y = graph.op("Resize", x, np.float32([]), np.float32([]), graph.op("Shape", like), **modes)
    model = qkit.load(graph.model(y))
    path = export(model, tmp_path)
    for n, m in (14, 32), (14, 19), (26, 22), (5, 1):
        feeds = {"x": np.float32([range(n)]), "like": np.zeros((1, m), np.float32)}
        [expected] = run(model, feeds, "reference")
        assert_close(runtime(path, feeds), expected)
        assert_close(run(path, feeds, "reference")[0], expected)


def test_softplus_keeps_its_tail(tmp_path, runtime):
    x = np.linspace(-60, 20, 81, dtype=np.float32)
    y = runtime(export(qkit.load(single_op("Softplus", x)), tmp_path), {"x": x})
    np.testing.assert_allclose(y, np.logaddexp(0, x), rtol=1e-4)


def test_metadata_outlasts_quantizing_and_saving(rng, tmp_path):
    source, entries = classifier(rng), {"labels": "fir,larch\nérable", "doc_string": "", "": "x"}
    onnx.helper.set_model_props(source, entries)
    source.doc_string, source.graph.doc_string = "Trees.", "By their bark."
    source.domain, source.model_version = "org.example", 7
    qkit.quantize(source, floats(rng, 8, 3, 8, 8)).save(tmp_path / "model.qkit")
    path = export(qkit.load(tmp_path / "model.qkit"), tmp_path)
    kept = onnxruntime.InferenceSession(path).get_modelmeta()
    assert kept.custom_metadata_map == entries
    assert (kept.description, kept.graph_description) == ("Trees.", "By their bark.")
    assert (kept.domain, kept.version) == ("org.example", 7)


def test_shared_weights_in_the_exact_mode_of_onnxruntime(rng, tmp_path):
    graph, weights = Graph(), floats(rng, 4, 4, 1, 1)
    y = graph.op("Conv", graph.input("x", ["N", 4, 6, 6]), weights)
    for _ in range(2):
        y = graph.op("Conv", y, weights)
    assert_export_is_like_the_source(
        lambda path, feeds: run_exact_mode(onnx.load(path), feeds)[0],
        graph.model(y),
        floats(rng, 8, 4, 6, 6),
        tmp_path,
        **PLAIN,
    )
