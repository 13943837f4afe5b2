"""Importing the ops that binarize, as they are written by hand and as PyTorch exports them."""

import io
import warnings

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

import qkit
from support.binary_graphs import ops, precisions
from support.checks import assert_close, assert_like_onnxruntime, assert_same, run, run_onnxruntime
from support.graphs import Graph, floats, single_op

f32 = np.float32
CORNERS = f32([[-np.inf, -2, -1e-45, -0.0, 0, 1e-45, 0.5, 2, np.inf, np.nan]])
COMPARISONS = ["Greater", "GreaterOrEqual", "Less", "LessOrEqual"]


def assert_exact(model, feeds):
    assert_same(run(model, feeds, "reference")[0], run_onnxruntime(model, feeds)[0])


@pytest.mark.parametrize(
    "domain", ["onnx.brevitas", "qonnx.custom_op.general", "finn.custom_op.general"]
)
def test_bipolar_quant(domain):
    model = qkit.load(single_op("BipolarQuant", CORNERS, f32(3), domain=domain))
    assert ops(model) == ["step"]
    assert_same(run(model, {"x": CORNERS})[0], f32([[-3, -3, -3, 3, 3, 3, 3, 3, 3, -3]]))


def test_bipolar_quant_of_weights_with_a_scale_for_each_channel():
    graph = Graph()
    weights = graph.op("BipolarQuant", f32([[0, -2], [-1, 3]]), f32([2, 5]), domain="onnx.brevitas")
    model = graph.model(graph.op("MatMul", graph.input("x", [2, 2]), weights))
    assert_same(run(model, {"x": np.eye(2, dtype=f32)})[0], f32([[2, -5], [-2, 5]]))


@pytest.mark.parametrize("negations", [0, 1, 2])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("comparison", COMPARISONS)
def test_where_is_exact_at_ties_and_for_nan(comparison, order, negations):
    graph, thresholds = Graph(), f32([[0], [0.5], [np.inf], [np.nan]])
    condition = graph.op(comparison, *[graph.input("x", CORNERS.shape), thresholds][::order])
    for _ in range(negations):
        condition = graph.op("Not", condition)
    assert_exact(graph.model(graph.op("Where", condition, f32(3), f32(-7))), {"x": CORNERS})


@pytest.mark.parametrize("comparison", COMPARISONS)
def test_where_of_computed_tensors(comparison):
    graph, feeds = Graph(), {"a": CORNERS, "b": CORNERS.T[:-1] + f32(0)}
    a, b = (graph.input(name, array.shape) for name, array in feeds.items())
    model = graph.model(graph.op("Where", graph.op(comparison, a, b), b, f32(9)))
    assert_exact(model, feeds)


@pytest.mark.parametrize("dtype", [f32, np.int64])
def test_arithmetic_on_a_cast_comparison_is_one_step(dtype):
    graph = Graph()
    x = graph.input("x", CORNERS.shape)
    y = graph.op("CastLike", graph.op("Greater", x, f32(0)), dtype(0))
    y = graph.op("Neg", graph.op("Sub", dtype(1), graph.op("Mul", y, dtype(2))))
    y = graph.op("Div", graph.op("Cast", y, to=TensorProto.FLOAT), f32(3))
    assert ops(qkit.load(graph.model(y))) == ["step"]
    assert_exact(graph.model(y), {"x": CORNERS})


def test_sub_of_computed_tensors(rng):
    graph = Graph()
    y = graph.op("Sub", graph.input("a", [3, 4]), graph.op("Sub", f32(1), graph.input("b", [4])))
    assert_exact(graph.model(y), {"a": floats(rng, 3, 4), "b": floats(rng, 4)})


@pytest.mark.parametrize("batch", [2, "N"])
def test_ones_like_becomes_a_scalar(rng, batch):
    graph = Graph()
    x = graph.input("x", [batch, 5])
    shape = graph.op("Shape", x)
    ones = graph.op("ConstantOfShape", shape, value=numpy_helper.from_array(f32([1])))
    minus_ones = graph.op("Neg", graph.op("Expand", f32(1), shape))
    condition = graph.op("Greater", x, graph.op("ConstantOfShape", shape))
    y = graph.op("MatMul", graph.op("Where", condition, ones, minus_ones), np.ones((5, 2), f32))
    assert qkit.quantize(graph.model(y)).binary_share == 1
    assert_exact(graph.model(y), {"x": floats(rng, 2, 5)})


@pytest.mark.parametrize(
    ("op_type", "constants", "attributes"),
    [
        ("Abs", [], {}),
        ("Sign", [], {}),
        ("Neg", [], {}),
        ("Pow", [f32([2, 3, -1])], {}),
        ("Pow", [np.int64(2)], {}),
        ("Div", [f32([3, 7, -2])], {}),
        ("Clip", [f32(-0.5), f32(0.25)], {}),
        ("Expand", [[2, 1, 1]], {}),
        ("ReduceMean", [], {}),
        ("ReduceMean", [[-1]], {}),
        ("ReduceMean", [], {"noop_with_empty_axes": 1}),
        ("ReduceSum", [[0]], {"keepdims": 0}),
    ],
)
def test_ops_on_constants_run_at_import(rng, op_type, constants, attributes):
    graph = Graph(opset=18)
    known = graph.op(op_type, floats(rng, 4, 3), *constants, **attributes)
    roots = graph.op("Sqrt", graph.op("Abs", known))
    model = graph.model(graph.op("Add", graph.input("x", [4, 3]), graph.op("Mul", roots, known)))
    assert ops(qkit.load(model)) == ["add"]
    assert_like_onnxruntime(model, {"x": floats(rng, 4, 3)})


def positive(graph):
    return graph.op("Greater", "x", f32(0))


def zeros_like(graph):
    return graph.op("ConstantOfShape", graph.op("Shape", "x"))


@pytest.mark.parametrize(
    "build",
    [
        positive,
        lambda g: g.op("Where", True, "x", "x"),
        lambda g: g.op("Where", g.op("Transpose", positive(g)), f32(1), f32(0)),
        lambda g: g.op("Gather", np.eye(2, dtype=f32), g.op("Where", positive(g), 1, 0)),
        lambda g: g.op("Div", g.op("Mul", "x", f32(1e-38)), f32(1e-40)),
        zeros_like,
        lambda g: g.op("Relu", zeros_like(g)),
        lambda g: g.op("Add", f32([1, 2, 3]), zeros_like(g)),
        lambda g: g.op("Expand", f32([1, 2, 3]), g.op("Shape", "x")),
    ],
)
def test_forms_that_do_not_binarize(rng, build):
    graph = Graph()
    graph.input("x", ["N", 3])
    assert_exact(graph.model(build(graph)), {"x": floats(rng, 2, 3)})


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g: g.op("Relu", positive(g)), "Relu with bool data"),
        (lambda g: g.op("Neg", positive(g)), "it takes numbers, but got bool"),
        (lambda g: g.op("Not", "x"), "must be bool, but is float32"),
        (lambda g: g.op("Where", "x", "x", "x"), "must be bool, but is float32"),
        (lambda g: g.op("Where", positive(g), f32(1), np.int64(0)), "must have one type"),
        (lambda g: g.op("ConstantOfShape", [2**20, 2**20]), "a constant result as large as"),
        (lambda g: g.op("ConstantOfShape", [-1]), "cannot broadcast [] to [-1]"),
        (lambda g: g.op("BipolarQuant", "x", domain="onnx.brevitas"), "cannot have 1 inputs"),
        (lambda g: g.op("BipolarQuant", "x", f32(1), domain="other"), "other.BipolarQuant"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(build, message):
    graph = Graph()
    graph.input("x", ["N", 3])
    with pytest.raises(qkit.Error) as caught:
        qkit.load(graph.model(build(graph)))
    assert message in str(caught.value)


@pytest.mark.parametrize(("dynamo", "is_dynamic"), [(False, False), (False, True), (True, True)])
def test_what_pytorch_exports_is_packed(rng, dynamo, is_dynamic):
    torch = pytest.importorskip("torch")

    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weights = torch.nn.Parameter(torch.from_numpy(floats(rng, 40, 33, 3, 3)))
            self.thresholds = torch.nn.Parameter(torch.from_numpy(floats(rng, 1, 33, 1, 1)))

        def forward(self, x):
            w, ones, clipped = self.weights, torch.ones_like(x), x.clamp(-1, 1)
            xnor = w.abs().mean((1, 2, 3), keepdim=True) * w.sign()
            dorefa = w.abs().mean() * torch.where(w > 0, 1.0, -1.0)
            plain = (w.clamp(-1, 1) > 0).float() * 2 - 1
            layers = [
                (torch.where(x > self.thresholds, 1.0, -1.0), xnor),
                (torch.where(x >= 0, ones, -ones), dorefa),
                (torch.where(~(x < 0.5), 0.25, torch.zeros_like(x)), plain),
                (torch.where(x <= 0, -1, 1).float(), xnor),
                ((x > 0).float() * 2 - 1, dorefa),
                (2 * (x > 1) - 1.0, plain),
                ((x > self.thresholds).type_as(x) * 0.5, xnor),
                (torch.sign(torch.nn.functional.hardtanh(x)), xnor),
                (x + (x.sign() - x).detach(), (xnor - w).detach() + w),
                (x.sign().detach() - clipped.detach() + clipped, dorefa),
            ]
            return [torch.nn.functional.conv2d(*layer, padding=1) for layer in layers]

    network, x = Network().eval(), floats(rng, 2, 33, 4, 4)
    options = {"input_names": ["x"], "dynamo": dynamo, "verbose": False}
    if dynamo:
        options["dynamic_shapes"] = [{0: torch.export.Dim("N")}]
    elif is_dynamic:
        options["dynamic_axes"] = {"x": {0: "N"}}
    file = None if dynamo else io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(network, (torch.from_numpy(x),), file, **options)
    proto = program.model_proto if dynamo else onnx.load_from_string(file.getvalue())

    packed = qkit.quantize(proto, sign_of_zero=1)
    assert list(precisions(packed).values()) == ["binary"] * 10
    x = floats(rng, 3, 33, 4, 4) if is_dynamic else x
    for actual, expected in zip(run(packed, {"x": x}), network(torch.from_numpy(x)), strict=True):
        assert_close(actual, expected.detach().numpy())


def test_a_difference_that_is_no_estimator_stays(rng):
    # The sign is of another tensor, so adding x back also broadcasts it.
    nodes = [
        onnx.helper.make_node("Sign", ["other"], ["sign"]),
        onnx.helper.make_node("Sub", ["sign", "x"], ["difference"]),
        onnx.helper.make_node("Add", ["x", "difference"], ["y"]),
    ]
    x, other, y = (
        onnx.helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in [("x", [3, 4]), ("other", [1, 4]), ("y", [3, 4])]
    )
    graph = onnx.helper.make_graph(nodes, "g", [x, other], [y])
    opsets = [onnx.helper.make_opsetid("", 17)]
    model = onnx.helper.make_model(graph, ir_version=8, opset_imports=opsets)
    assert_exact(model, {"x": floats(rng, 3, 4), "other": floats(rng, 1, 4)})
