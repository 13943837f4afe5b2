"""The straight-through estimator, `x + (x.sign() - x).detach()`, which only steers gradients.

Taken literally, its two roundings would give a binary tensor more than two values.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from qkit._onnx.nodes import Node

_COMPARISONS = ("Sign", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
_AFTER_COMPARISON = ("Identity", "Cast", "CastLike", "Not", "Where", "Mul", "Add", "Sub")
_SURROGATES = ("Identity", "Clip")
_LONGEST_PATH = 6


def without_estimators(nodes: Sequence[Node]) -> list[Node]:
    """Replaces `(b - a) + a` by `b`, where `b` binarizes `a` or what `a` was clipped from."""
    producers = {tensor: node for node in nodes for tensor in node.outputs}
    return [
        replace(node, op_type="Identity", inputs=[binary])
        if node.op_type == "Add" and (binary := _estimated(node, producers))
        else node
        for node in nodes
    ]


def _estimated(add: Node, producers: Mapping[str, Node]) -> str | None:
    def before(tensor: str, op_types: Sequence[str]) -> list[str]:
        """Returns `tensor`, and what it was made from by those unary ops."""
        path = [tensor]
        while len(path) < _LONGEST_PATH and (node := producers.get(path[-1])) and node.inputs:
            if node.op_type not in op_types:
                break
            path.append(node.inputs[0])
        return path

    def compares(tensor: str, sources: Sequence[str], steps: int) -> bool:
        node = producers.get(tensor)
        if node is None or steps == 0:
            return False
        if node.op_type in _COMPARISONS:
            return any(before(name, ["Identity"])[-1] in sources for name in node.inputs)
        # The second input of CastLike gives only a type.
        inputs = node.inputs[:1] if node.op_type == "CastLike" else node.inputs
        return node.op_type in _AFTER_COMPARISON and any(
            compares(name, sources, steps - 1) for name in inputs
        )

    if len(add.inputs) != 2 or add.attributes:
        return None
    for first, second in (add.inputs, add.inputs[::-1]):
        difference = producers.get(before(first, ["Identity"])[-1])
        if difference is None or difference.op_type != "Sub" or len(difference.inputs) != 2:
            continue
        binary, surrogate = difference.inputs
        is_added_back = before(surrogate, ["Identity"])[-1] == before(second, ["Identity"])[-1]
        # A function of the surrogate's source has all its axes, so no broadcast is lost.
        if is_added_back and compares(binary, before(surrogate, _SURROGATES), _LONGEST_PATH):
            return binary
    return None
