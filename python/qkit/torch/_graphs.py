"""The models of one op that training runs. Each function here is a `build` for `kernel`.

They see a tensor as [outer, channels, inner]. For activations, `outer` is symbolic.
"""

from qkit._native import GraphBuilder, Value


def weights(graph: GraphBuilder, dtype: str, scaling: str, *shape: int) -> Value:
    graph.set_origin("binarize_weights", "", "binary")
    w = _input(graph, "w", dtype, *shape)
    return graph.op("binarize_weights", [w], {"scaling": scaling, "axis": 1}, None)


def activations(graph: GraphBuilder, dtype: str, channels: int, inner: int) -> Value:
    graph.set_origin("binarize_activations", "", "binary")
    return graph.op("binarize_activations", _operands(graph, dtype, channels, inner), {}, None)


def gradients(graph: GraphBuilder, dtype: str, channels: int, inner: int) -> list[Value]:
    """Of the input, the scale and the thresholds."""
    graph.set_origin("binarize_activations", "", "gradients")
    operands = _operands(graph, dtype, channels, inner)
    operands.append(_input(graph, "gradient", dtype, None, channels, inner))
    result = graph.op("binarize_activations_grad", operands, {}, None)
    return [result, *result.side_results()]


def _operands(graph: GraphBuilder, dtype: str, channels: int, inner: int) -> list[Value]:
    return [
        _input(graph, "x", dtype, None, channels, inner),
        _input(graph, "scale", dtype, 1),
        _input(graph, "thresholds", dtype, 1, channels, 1),
    ]


def _input(graph: GraphBuilder, name: str, dtype: str, *shape: int | None) -> Value:
    return graph.input(name, dtype, shape, ["outer" if size is None else "" for size in shape])
