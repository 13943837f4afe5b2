"""The Loop that `torch.nn.EmbeddingBag` exports, as one node.

`patterns` takes apart what each of PyTorch's exporters writes, and leaves some claims about sizes.
Once the shapes are known, `conversion` has `sizes` check those, and adds the reduce. Every node of
the Loop is accounted for, so one that computes anything else is refused.
"""

from dataclasses import dataclass

from qkit._importing.refusals import UnsupportedError
from qkit._importing.tensor import Tensor
from qkit._onnx.bags import conversion, patterns
from qkit._onnx.nodes import Node
from qkit._onnx.terms import MismatchError, Scope, Term

_REFUSAL = "a body other than that of torch.nn.EmbeddingBag, in mode sum or mean, no padding_idx"


@dataclass(frozen=True)
class LoopNode(Node):
    """A Loop with the nodes that prepare its inputs and join its results."""

    bags: patterns.Bags | None  # None for any other Loop.

    def convert(self, *operands: Tensor) -> Tensor:
        if self.bags is None:
            raise UnsupportedError(_REFUSAL)
        try:
            return conversion.convert(self.bags, dict(zip(self.inputs, operands, strict=True)))
        except MismatchError:
            raise UnsupportedError("bags other than those of torch.nn.EmbeddingBag") from None


def with_loops_folded(scope: Scope) -> list[Node]:
    """The nodes that served a Loop alone are left without a use."""
    return [_folded(node, scope) for node in scope.nodes]


def _folded(node: Node, scope: Scope) -> Node:
    loop = node
    if node.op_type == "ConcatFromSequence" and node.inputs:
        loop = scope.producers.get(node.inputs[0], node)
    if loop.op_type != "Loop" or not node.outputs:
        return node
    try:
        bags = patterns.match(Term(scope, node.outputs[0]))
        return LoopNode(loop.name, "Loop", conversion.inputs(bags), node.outputs, (), bags)
    except MismatchError:
        return LoopNode(loop.name, "Loop", [], node.outputs, (), None)
