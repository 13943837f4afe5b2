"""Past each limit of docs/limits.md comes a refusal, within little memory and time."""

import subprocess

import numpy as np
import onnx
import pytest

import qkit
from support import tflite_graphs
from support.caps import CappedWorker
from support.checks import run
from support.graphs import Graph, single_op

IMAGE = np.zeros((1, 1, 4, 4), np.float32)


@pytest.fixture(scope="module")
def worker():
    with CappedWorker(seconds=10) as worker:
        yield worker


@pytest.fixture
def refusal(worker, tmp_path):
    """Takes a ModelProto, the bytes of a .tflite file, or MLIR's text."""

    def message(model):
        match model:
            case str():
                path, content = tmp_path / "model.mlir", model.encode()
            case bytes():
                path, content = tmp_path / "model.tflite", model
            case _:
                path, content = tmp_path / "model.onnx", model.SerializeToString()
        path.write_bytes(content)
        with pytest.raises(qkit.Error) as caught:
            worker.call(qkit.load, path)
        return str(caught.value)

    return message


def relu_of(shape):
    graph = Graph()
    return graph.model(graph.op("Relu", graph.input("x", shape)))


def function(body="", attribute="0"):
    return f"""func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> attributes {{a = {attribute}}} {{
      {body}
      return %x : tensor<4xf32>
    }}"""


def with_aliases(count):
    aliases = "".join(f"#a{index + 1} = [#a{index}]\n" for index in range(count))
    return f"#a0 = 0\n{aliases}" + function(attribute=f"#a{count}")


def test_rank(refusal):
    assert qkit.Session(relu_of([1] * 8)).get_outputs()[0].shape == [1] * 8
    for rank in (9, 10_000):
        assert f"expects a rank of at most 8, but got {rank}" in refusal(relu_of([1] * rank))


@pytest.mark.parametrize("shape", [[2**40 + 1], [2**32, 2**32], [2**62] * 8])
def test_elements(refusal, shape):
    assert "expects at most 2^40 elements" in refusal(relu_of(shape))


def test_a_constant_that_the_importer_computes(refusal):
    graph = Graph()
    model = graph.model(graph.op("ConstantOfShape", [2**28 + 1]))
    assert "a constant result as large as [268435457]" in refusal(model)


def test_a_constant_within_that_limit_but_not_within_memory(refusal):
    graph = Graph()
    model = graph.model(graph.op("ConstantOfShape", [2**28]))
    assert "not enough memory" in refusal(model)


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_a_result_that_no_memory_holds(worker, target):
    model = single_op("Tile", IMAGE, [1, 1, 2**15, 2**15])
    with pytest.raises(qkit.Error, match="not enough memory"):
        worker.call(run, model, {"x": IMAGE}, target, 1)


def test_onnx_nodes(refusal):
    model = relu_of([1])
    model.graph.node.extend([model.graph.node[0]] * 100_000)
    assert "at most 100,000 nodes, but the graph has 100,001" in refusal(model)


def test_tflite_nodes(refusal):
    graph = tflite_graphs.Graph()
    y = graph.op("RELU", graph.input("x", [1]))
    graph.operators += [tflite_graphs.Table("Operator")] * 100_000
    assert "at most 100,000 nodes, but the graph has 100,001" in refusal(graph.content(y))


def test_every_unsupported_node_is_counted_in_time(refusal):
    graph = Graph()
    x = graph.input("x", [1])
    for _ in range(40_000):
        x = graph.op("Unknown", x)
    names = "'Unknown_0', 'Unknown_1', 'Unknown_2', ..."
    assert refusal(graph.model(x)).endswith(f"model:\n  Unknown: {names} (40,000 in all)")


def test_ops(refusal):
    text = function("qkit.relu %x : tensor<4xf32>\n" * 250_000)
    assert "expects at most 250000 ops, but got 250001" in refusal(text)


def test_nested_graphs(refusal):
    model = relu_of([1])
    graph = model.graph
    for _ in range(50):
        graph = graph.node.add().attribute.add(type=onnx.AttributeProto.GRAPH).g
    graph.name = "innermost"
    assert "not an ONNX model" in refusal(model)


def test_arithmetic_on_symbolic_sizes(refusal):
    graph = Graph()
    x = graph.input("x", ["N"], np.int64)
    size = graph.op("Shape", x)
    for _ in range(2000):
        size = graph.op("Div", graph.op("Mul", size, size), np.int64(3))
    assert "Expand with symbolic sizes" in refusal(graph.model(graph.op("Expand", x, size)))


def test_brackets(refusal):
    assert "nests brackets more than 100 deep" in refusal(function(attribute="[" * 100_000))


def test_brackets_through_aliases(refusal, load_mlir):
    assert len(qkit.Session(load_mlir(with_aliases(90))).get_inputs()) == 1
    assert "nests brackets more than 100 deep" in refusal(with_aliases(100_000))


def test_an_expression_that_nests_without_brackets(refusal):
    text = function(attribute=f"affine_map<(i) -> ({'- ' * 200_000}i)>")
    assert "has an affine_map, which no model holds" in refusal(text)


@pytest.mark.parametrize("tool", ["qkit-run", "qkit-opt --qkit-fold-constants"])
def test_a_tool_says_when_memory_runs_out(write_mlir, tool):
    path = write_mlir("""
        !large = tensor<16384x16384xf32>
        func.func @main() -> !large {
          %ones = qkit.constant dense<1.0> : !large
          %y = qkit.relu %ones : !large
          return %y : !large
        }
    """)
    command = ["sh", "-c", f'ulimit -d 1000000 && exec {tool} "$0"', path]
    outcome = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (outcome.returncode, "not enough memory" in outcome.stderr) == (1, True), outcome.stderr
