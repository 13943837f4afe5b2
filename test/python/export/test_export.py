"""Exported files: their names, their kernels in other runtimes, the profiles and the refusals."""

import numpy as np
import onnx
import pytest

import qkit
from qkit._cli import main
from qkit._export import writer
from support.bag_graphs import recommender
from support.binary_graphs import binary_classifier
from support.checks import PLAIN, assert_close, assert_same, run, run_onnxruntime, sqnr
from support.exports import constants, count_ops, export, run_openvino, run_optimized
from support.graphs import FASHION_RESNET, Graph, classifier, codes, floats, gains, single_op

FLOAT_LAYERS = {"Conv", "FusedConv", "NhwcFusedConv", "Gemm", "FusedGemm", "MatMul", "Add"}


@pytest.fixture
def feeds(rng):
    return {"x": floats(rng, 8, 3, 8, 8)}


@pytest.fixture
def small(rng, feeds):
    return qkit.quantize(classifier(rng), feeds)


@pytest.fixture(scope="module")
def resnet():
    """A quantized network with fused residuals, its inputs, and its result."""
    feeds = {"image": np.random.default_rng(0).random((16, 1, 28, 28), np.float32)}
    model = qkit.quantize(FASHION_RESNET, feeds, **PLAIN)
    return model, feeds, run(model, feeds)[0]


def signature(values):
    return [
        (value.name, [d.dim_param or d.dim_value for d in value.type.tensor_type.shape.dim])
        for value in values
    ]


def test_names_and_symbolic_dimensions(rng, tmp_path, feeds):
    source = classifier(rng, ("N", 3, "height", "width"))
    model = qkit.quantize(onnx.shape_inference.infer_shapes(source), feeds)
    path = export(model, tmp_path)
    graph = onnx.load(path).graph
    assert signature(graph.input) == [("x", ["N", 3, "height", "width"])]
    assert signature(graph.output) == [("logits", ["N", 5])]
    layers = {node.name: node.output[0] for node in graph.node if node.op_type in ("Conv", "Gemm")}
    assert layers == {"conv1": "r1", "conv2": "r2", "linear": "logits"}
    assert "Transpose" not in count_ops(path)
    other = {"x": floats(rng, 3, 3, 5, 11)}
    assert sqnr(run_onnxruntime(path, other)[0], run(model, other)[0]) > 50


def test_outputs_that_are_inputs_constants_or_the_same_tensor(rng, tmp_path):
    graph = Graph()
    y = graph.op("Relu", graph.input("x", [4]), output="x_quantized")
    copies = [graph.op("Identity", source) for source in (y, "x", np.float32([1, 2]))]
    source, feeds = graph.model(y, "x", *copies), {"x": floats(rng, 4)}
    path = export(qkit.load(source), tmp_path)
    assert [value.name for value in onnx.load(path).graph.output] == [y, "x", *copies]
    for pair in zip(run_onnxruntime(path, feeds), run_onnxruntime(source, feeds), strict=True):
        assert_same(*pair)


@pytest.mark.parametrize("options", [{}, {"per_channel": False}, {"power_of_two": True}])
def test_loading_it_back_changes_no_bit(rng, tmp_path, feeds, options):
    model = qkit.quantize(classifier(rng), feeds, **options)
    path = export(model, tmp_path)
    assert qkit.load(path).int8_share == 1
    assert_same(run(path, feeds)[0], run(model, feeds)[0])
    (actual,), kernels = run_optimized(path, feeds)
    assert kernels["QLinearConv"] == 2
    assert sqnr(actual, run(model, feeds)[0]) > 50


def test_onnxruntime_uses_integer_kernels(resnet, tmp_path):
    model, feeds, expected = resnet
    path = export(model, tmp_path)
    (actual,), kernels = run_optimized(path, feeds)
    source = count_ops(FASHION_RESNET)
    assert (kernels["QLinearConv"], kernels["QLinearAdd"]) == (source["Conv"], source["Add"])
    assert not FLOAT_LAYERS & set(kernels)
    assert sqnr(actual, expected) > 30
    assert sqnr(run(path, feeds)[0], actual) > 50


def test_openvino_uses_integer_kernels(resnet, tmp_path):
    model, feeds, expected = resnet
    actual, precisions = run_openvino(export(model, tmp_path), feeds)
    assert precisions == ["u8"] * (count_ops(FASHION_RESNET)["Conv"] + 1)
    assert sqnr(actual, expected) > 30


def test_openvino_keeps_the_relu_of_a_16_bit_range(rng, tmp_path, feeds):
    model = qkit.quantize(classifier(rng), feeds, activation_bits=16)
    assert sqnr(run_openvino(export(model, tmp_path), feeds)[0], run(model, feeds)[0]) > 60


def residual_block(weights, x_codes, y_codes):
    """Returns `round(conv(x) + x)`, which qkit makes one op."""
    graph = Graph()
    x = graph.dequantize(graph.quantize(graph.input("x", ["N", 2, 16, 8]), x_codes), x_codes)
    y = graph.op("Conv", x, graph.dequantize(np.int8(weights), codes(1 / 32, 0, np.int8)))
    y = graph.quantize(graph.op("Add", y, x), y_codes)
    return qkit.load(graph.model(graph.dequantize(y, y_codes)))


@pytest.mark.parametrize(
    ("mixing", "x_codes", "y_codes"),
    [
        ([[-70, 50], [90, -30]], codes(0.03), codes(0.02)),  # After a ReLU, any branch is covered.
        ([[-70, 50], [90, -30]], codes(0.03, 128), codes(0.02)),
        ([[-31, 0], [0, -30]], codes(0.03, 128), codes(0.02, 128)),  # It cancels the shortcut.
        ([[0, 32], [32, 0]], codes(0.03, 128), codes(0.03 * 2**0.5, 128)),  # It is independent.
    ],
)
def test_a_residual_costs_a_rounding_and_no_clipping(rng, tmp_path, mixing, x_codes, y_codes):
    model = residual_block(np.reshape(mixing, (2, 2, 1, 1)), x_codes, y_codes)
    assert "qkit.add" not in str(model)
    feeds = {"x": rng.uniform(-8, 8, (16, 2, 16, 8)).astype(np.float32)}
    (actual,), kernels = run_optimized(export(model, tmp_path), feeds)
    assert kernels["QLinearConv"] == kernels["QLinearAdd"] == 1
    assert np.abs(actual - run(model, feeds)[0]).max() <= 2.01 * y_codes.scale


def test_a_calibrated_residual_has_finer_steps_than_its_sum(rng, tmp_path):
    """With the steps of the widest possible range, MobileNetV2 loses two points of top-1."""
    graph = Graph()
    x = graph.op("Conv", graph.input("x", ["N", 2, 16, 8]), floats(rng, 2, 2, 1, 1))
    y = graph.op(
        "Add", graph.op("Conv", x, floats(rng, 2, 2, 1, 1) / 10, name="branch"), x, output="sum"
    )
    feeds = {"x": floats(rng, 16, 2, 16, 8)}
    model = qkit.quantize(graph.model(graph.op("Conv", y, gains(1, 1), group=2)), feeds, **PLAIN)
    path = export(model, tmp_path)
    values = constants(onnx.load(path))
    assert values["sum_term_scale"] < values["sum_scale"] / 2
    assert sqnr(run_optimized(path, feeds)[0][0], run(model, feeds)[0]) > 35


def test_a_layer_before_an_activation_gains_a_rounding_and_the_last_one_does_not(
    rng, tmp_path, feeds
):
    graph = Graph()
    y = graph.input("x", ["N", 3, 8, 8])
    for activation in "HardSwish", "Tanh", "Sigmoid":
        y = graph.op(activation, graph.op("Conv", y, floats(rng, 3, 3, 3, 3) / 4))
    model = qkit.quantize(graph.model(y), feeds, **PLAIN)
    path = export(model, tmp_path)
    (actual,), kernels = run_optimized(path, feeds)
    assert kernels["QLinearConv"] == 2
    assert sqnr(actual, run(model, feeds)[0]) > 30
    nodes = onnx.load(path).graph.node
    assert [node.op_type for node in nodes[-3:]] == ["Conv", "Min", "Sigmoid"]


def test_the_tensorrt_profile_is_symmetric_int8(resnet, tmp_path):
    model, feeds, expected = resnet
    path = export(model, tmp_path, profile="tensorrt")
    proto = onnx.load(path)
    values, producers = constants(proto), {node.output[0]: node for node in proto.graph.node}
    assert {array.dtype.name for array in values.values()} <= {"float32", "int8", "int64"}
    for node in proto.graph.node:
        if node.op_type.endswith("Linear"):
            assert values[node.input[2]].dtype == np.int8
            assert not values[node.input[2]].any()
        elif node.op_type in ("Conv", "Gemm"):
            assert {producers[name].op_type for name in node.input[:2]} == {"DequantizeLinear"}
            assert values[node.input[2]].dtype == np.float32
        elif node.op_type == "Add":
            assert {producers[name].op_type for name in node.input} == {"Conv", "DequantizeLinear"}
    assert sqnr(run_onnxruntime(path, feeds)[0], expected) > 25


def test_the_tensorrt_profile_keeps_a_symmetric_model(rng, tmp_path, feeds):
    model = qkit.quantize(classifier(rng), feeds, power_of_two=True)
    path = export(model, tmp_path, profile="tensorrt")
    assert_close(run_onnxruntime(path, feeds)[0], run(model, feeds)[0])
    nodes = onnx.load(path).graph.node
    clamped = {node.input[0] for node in nodes if node.op_type == "Relu"}
    assert clamped == {node.output[0] for node in nodes if node.op_type == "Conv"}


@pytest.mark.parametrize("limits", [(0, 2), (-0.5, 2), (-2, 0.5)])
def test_the_tensorrt_profile_restores_a_clip_that_became_a_range(tmp_path, limits):
    graph = Graph()
    y = graph.op("Conv", graph.input("x", ["N", 1, 8, 8]), gains(1))
    y = graph.op("Conv", graph.op("Clip", y, *np.float32(limits)), gains(1))
    x = np.linspace(-3, 3, 256, dtype=np.float32).reshape(4, 1, 8, 8)
    model = qkit.quantize(graph.model(y), x, **PLAIN)
    assert "qkit.clip" not in str(model)
    (actual,) = run_onnxruntime(export(model, tmp_path, profile="tensorrt"), {"x": x})
    np.testing.assert_allclose(actual, x.clip(*limits), atol=0.03)


@pytest.mark.parametrize("option", ["activation_bits", "weight_bits"])
def test_the_tensorrt_profile_has_floats_for_16_bits(rng, tmp_path, feeds, option):
    source = classifier(rng)
    exported = export(qkit.quantize(source, feeds, **{option: 16}), tmp_path, profile="tensorrt")
    initializers = onnx.load(exported).graph.initializer
    assert "INT16" not in {onnx.TensorProto.DataType.Name(it.data_type) for it in initializers}
    assert sqnr(run_onnxruntime(exported, feeds)[0], run_onnxruntime(source, feeds)[0]) > 30


def test_the_tensorrt_profile_refuses_integer_inputs_and_lopsided_weights(tmp_path):
    source = single_op("DequantizeLinear", np.zeros(4, np.uint8), *codes(0.5, 3))
    with pytest.raises(qkit.Error, match=r"the input 'x'.*float inputs and outputs.*uint8"):
        export(qkit.load(source), tmp_path, profile="tensorrt")

    graph = Graph()
    x = graph.dequantize(graph.quantize(graph.input("x", [1, 2]), codes(0.1)), codes(0.1))
    y = graph.op("MatMul", x, graph.dequantize(np.uint8([[0], [255]]), codes(0.1, 9)), name="fc")
    with pytest.raises(qkit.Error, match=r"node 'fc' \(MatMul\): its weights are not symmetric"):
        export(qkit.load(graph.model(y)), tmp_path, profile="tensorrt")


def test_tables_and_packed_layers_are_refused_by_name(rng, tmp_path):
    with pytest.raises(qkit.Error, match=r"node 'bags' .*only lookups and equal bags"):
        export(qkit.load(recommender(rng)), tmp_path)
    with pytest.raises(qkit.Error, match=r"node 'conv1' \(Conv\): .*binary layers; exclude"):
        export(qkit.quantize(binary_classifier(rng)), tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_model_too_large_for_a_file_keeps_the_old_one(small, tmp_path, monkeypatch):
    path = export(small, tmp_path)
    before = path.read_bytes()
    monkeypatch.setattr(writer, "LARGEST_FILE", len(before) - 1)
    with pytest.raises(qkit.Error, match="at most 2 GB"):
        small.export_onnx(path)
    assert path.read_bytes() == before


def test_mistaken_arguments(small, tmp_path):
    (tmp_path / "folder").mkdir()
    for path in (tmp_path / "folder", tmp_path / "missing" / "model.onnx"):
        with pytest.raises(qkit.Error, match="cannot write"):
            small.export_onnx(path)
    with pytest.raises(qkit.Error, match=r"the format is \.onnx, not \.qkit"):
        small.export_onnx(tmp_path / "model.qkit")
    with pytest.raises(qkit.Error, match="profile must be one of 'default', 'tensorrt'"):
        small.export_onnx(tmp_path / "model.onnx", profile="trt")
    assert [path.name for path in tmp_path.iterdir()] == ["folder"]


@pytest.mark.parametrize("profile", ["default", "tensorrt"])
def test_the_command(small, tmp_path, monkeypatch, capsys, profile):
    monkeypatch.chdir(tmp_path)
    small.save("small.qkit")
    flags = [] if profile == "default" else ["--profile", profile]
    assert main(["export", "small.qkit", "-o", "out.onnx", *flags]) == 0
    assert capsys.readouterr().out == "wrote out.onnx\n"
    expected = export(small, tmp_path, profile=profile).read_bytes()
    assert (tmp_path / "out.onnx").read_bytes() == expected
