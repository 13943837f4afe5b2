"""The nodes of a graph: named, checked for loose ends, and in an order that can be run."""

import heapq
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

import onnx

from qkit._importing.limits import check_node_count
from qkit._native import Error
from qkit._onnx.reading import DEFAULT_DOMAINS, read_text


@dataclass(frozen=True)
class Node:
    name: str
    op_type: str  # Outside the default domain, with the domain in front.
    inputs: list[str]  # An empty name is an optional input that is left out.
    outputs: list[str]
    attributes: Sequence[onnx.AttributeProto]

    @cached_property
    def needs(self) -> list[str]:
        """Its inputs, and what its subgraphs read from outside."""
        captured = (
            name for it in self.attributes if it.HasField("g") for name in captured_names(it.g)
        )
        return [*filter(None, self.inputs), *captured]

    def __str__(self) -> str:
        return f"node {self.name!r} ({self.op_type})"


def needed_nodes(
    nodes: Sequence[Node], outputs: Sequence[str], given: Collection[str]
) -> list[Node]:
    """Returns the nodes that the outputs depend on. `given` names the inputs and initializers."""
    producers = _find_producers(nodes, given)

    def producers_of(tensors: Sequence[str], user: str) -> list[int]:
        for tensor in tensors:
            if tensor not in producers and tensor not in given:
                raise Error(f"{user} needs the tensor {tensor!r}, which nothing defines")
        return [producers[tensor] for tensor in tensors if tensor in producers]

    dependencies: dict[int, list[int]] = {}
    pending = producers_of(outputs, "an output")
    while pending:
        index = pending.pop()
        if index not in dependencies:
            node = nodes[index]
            dependencies[index] = producers_of(node.needs, str(node))
            pending += dependencies[index]

    try:
        return [nodes[index] for index in _stable_order(dependencies)]
    except CycleError as cycle:
        raise Error(f"{nodes[cycle.args[1][0]]} depends on its own result") from None


def read_nodes(graph: onnx.GraphProto) -> list[Node]:
    """Every node gets a name of its own. Of those that share one, the first keeps it."""
    check_node_count(len(graph.node))
    taken = {read_text(proto.name) for proto in graph.node}
    given = {""}
    nodes = []
    for index, proto in enumerate(graph.node):
        op_type = read_text(proto.op_type)
        if proto.domain not in DEFAULT_DOMAINS:
            op_type = f"{read_text(proto.domain)}.{op_type}"
        name = read_text(proto.name)
        if name in given:
            name = f"{name or op_type}_{index}"
            while name in taken:
                name += "_"
            taken.add(name)
        given.add(name)
        inputs = [read_text(tensor) for tensor in proto.input]
        outputs = [read_text(tensor) for tensor in proto.output]
        nodes.append(Node(name, op_type, inputs, outputs, proto.attribute))
    return nodes


def captured_names(graph: onnx.GraphProto) -> list[str]:
    """Returns what a subgraph reads from outside."""
    read = [read_text(name) for node in graph.node for name in node.input]
    read += [name for node in graph.node for it in node.attribute for name in captured_names(it.g)]
    read += [read_text(info.name) for info in graph.output]
    own = {"", *(read_text(name) for node in graph.node for name in node.output)}
    own.update(read_text(it.name) for it in graph.input)
    own.update(read_text(it.name) for it in graph.initializer)
    return [name for name in dict.fromkeys(read) if name not in own]


def _find_producers(nodes: Sequence[Node], given: Collection[str]) -> dict[str, int]:
    producers = {}
    for index, node in enumerate(nodes):
        for tensor in filter(None, node.outputs):
            if tensor in producers or tensor in given:
                raise Error(f"{node} defines the tensor {tensor!r} a second time")
            producers[tensor] = index
    return producers


def _stable_order(dependencies: Mapping[int, Sequence[int]]) -> list[int]:
    """Keeps the file's order if it is valid. Not every exporter sorts its nodes."""
    sorter = TopologicalSorter(dependencies)
    sorter.prepare()
    order: list[int] = []
    ready: list[int] = []
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(ready, index)
        order.append(heapq.heappop(ready))
        sorter.done(order[-1])
    return order
