"""Replacing the calls of a model's own functions by their bodies."""

from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter

import onnx
import onnx.inliner

from qkit._importing.limits import check_node_count
from qkit._native import Error
from qkit._onnx.reading import read_text

_Key = tuple[str, str, str]  # The domain, the name and the overload.


def with_functions_inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    if not model.functions:
        return model
    check_node_count(_count_inlined_nodes(model))
    try:
        return onnx.inliner.inline_local_functions(model)
    except (RuntimeError, ValueError, onnx.checker.ValidationError) as cause:
        raise Error(f"cannot inline the model's functions: {cause}") from cause


def _count_inlined_nodes(model: onnx.ModelProto) -> int:
    """A few small functions can stand for any number of nodes."""
    bodies = {(it.domain, it.name, it.overload): list(_calls(it.node)) for it in model.functions}
    try:
        order = list(TopologicalSorter(bodies).static_order())
    except CycleError as cycle:
        raise Error(f"the function {read_text(cycle.args[1][0][1])!r} calls itself") from None
    counts: dict[_Key, int] = {}
    for key in order:
        counts[key] = max(1, sum(counts[call] for call in bodies.get(key, ())))
    return sum(counts.get(call, 1) for call in _calls(model.graph.node))


def _calls(nodes: Iterable[onnx.NodeProto]) -> Iterator[_Key]:
    for node in nodes:
        yield node.domain, node.op_type, node.overload
        for attribute in node.attribute:
            for graph in (attribute.g, *attribute.graphs):
                yield from _calls(graph.node)
