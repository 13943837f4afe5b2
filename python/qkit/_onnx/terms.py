"""A graph and its subgraphs as expressions, which can be taken apart from the result backwards."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from qkit._onnx.nodes import Node, read_nodes
from qkit._onnx.reading import read_text
from qkit._onnx.schemas import read_value
from qkit._onnx.tensors import read_tensor

# No exporter chains more ops that change nothing. This also ends a walk around a cycle.
LONGEST_CHAIN = 16


class MismatchError(Exception):
    """A term is not what a pattern wants."""


def expect(condition: object) -> None:
    if not condition:
        raise MismatchError


class Scope:
    """The names of one graph. Any other name is that of the graph around it."""

    def __init__(
        self, graph: onnx.GraphProto, folder: Path | None, outer: "Scope | None" = None
    ) -> None:
        self.folder = folder
        self.outer = outer
        self.initializers = {read_text(tensor.name): tensor for tensor in graph.initializer}
        self.nodes = read_nodes(graph)
        self.producers = {name: node for node in self.nodes for name in node.outputs if name}
        self.inputs = [Term(self, read_text(info.name)) for info in graph.input]
        self._outputs = [read_text(info.name) for info in graph.output]
        self._names = {*self.initializers, *self.producers, *(term.name for term in self.inputs)}

    def outputs(self, count: int) -> list["Term"]:
        expect(len(self._outputs) == count)
        return [self.term(name) for name in self._outputs]

    def term(self, name: str) -> "Term":
        """Looks through Identity."""
        scope = self
        for _ in range(LONGEST_CHAIN):
            while name not in scope._names and scope.outer:
                scope = scope.outer
            node = scope.producers.get(name)
            if node is None or node.op_type != "Identity" or len(node.inputs) != 1:
                return Term(scope, name)
            name = node.inputs[0]
        raise MismatchError


@dataclass(frozen=True)
class Term:
    """A tensor. Its methods raise MismatchError if it is not what they take it for."""

    scope: Scope
    name: str

    @property
    def op_type(self) -> str:
        """Is empty for an input or an initializer."""
        node = self.scope.producers.get(self.name)
        return node.op_type if node else ""

    @property
    def node(self) -> Node:
        expect(self.op_type)
        return self.scope.producers[self.name]

    @property
    def is_constant(self) -> bool:
        return self.name in self.scope.initializers or self.op_type == "Constant"

    @property
    def attributes(self) -> dict[str, Any]:
        folder = self.scope.folder
        return {read_text(proto.name): read_value(proto, folder) for proto in self.node.attributes}

    def operands(self, op_type: str, count: int, *allowed: str, **fixed: Any) -> list["Term"]:
        """The node may have only the `allowed` attributes, and the `fixed` ones at those values."""
        expect(self.op_type == op_type and len(self.node.inputs) == count)
        for name, value in self.attributes.items():
            expect(name in allowed or (name in fixed and np.array_equal(value, fixed[name])))
        return [self.scope.term(name) for name in self.node.inputs]

    def along(self, op_type: str, axis: int, *allowed: str, **fixed: Any) -> "Term":
        """Returns the data of an op whose axes are an attribute or an input, by the opset."""
        if "axes" in self.attributes:
            return self.operands(op_type, 1, *allowed, axes=[axis], **fixed)[0]
        data, axes = self.operands(op_type, 2, *allowed, **fixed)
        expect(axes.holds([axis]))
        return data

    def choice(self, name: str, choices: Sequence[int], default: int | None = None) -> int:
        value = self.attributes.get(name, default)
        if not isinstance(value, int) or value not in choices:
            raise MismatchError
        return value

    def subgraph(self, name: str, inputs: int) -> Scope:
        graph = self.attributes.get(name)
        if not isinstance(graph, onnx.GraphProto) or len(graph.input) != inputs:
            raise MismatchError
        return Scope(graph, self.scope.folder, self.scope)

    def branches(self) -> tuple["Term", "Term", "Term"]:
        """Returns the condition of an If, and its result if that holds and if not."""
        [condition] = self.operands("If", 1, "then_branch", "else_branch")
        [chosen] = self.subgraph("then_branch", 0).outputs(1)
        [otherwise] = self.subgraph("else_branch", 0).outputs(1)
        return condition, chosen, otherwise

    def array(self) -> NDArray[Any]:
        if self.name in self.scope.initializers:
            return read_tensor(self.scope.initializers[self.name], self.scope.folder)
        self.operands(
            "Constant", 0, "value", "value_float", "value_floats", "value_int", "value_ints"
        )
        expect(len(self.attributes) == 1)
        return np.asarray(*self.attributes.values())

    def holds(self, values: object) -> bool:
        return self.is_constant and self.array().tolist() == values

    def without_casts(self, *types: int) -> "Term":
        term = self
        for _ in range(LONGEST_CHAIN):
            to = term.attributes.get("to") if term.op_type == "Cast" else None
            if not isinstance(to, int) or to not in types:
                return term
            [term] = term.operands("Cast", 1, "to", "saturate", "round_mode")
        raise MismatchError
