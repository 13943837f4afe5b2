"""Converting a graph node by node, and gathering all that is unsupported into one error."""

import inspect
from collections.abc import Callable, Sequence

from qkit._importing.builder import Builder
from qkit._importing.extents import Symbol
from qkit._importing.operands import Operand, Tensor, UnsupportedError
from qkit._importing.refusals import Refusals
from qkit._native import Error, GraphBuilder, Model
from qkit._tflite.graph import Graph, Node, Slot
from qkit._tflite.ops import CONVERTERS, CONVOLUTIONS, activate
from qkit._tflite.windows import Padded


def convert_graph(graph: Graph) -> Model:
    if not graph.outputs:
        raise Error("the model has no outputs")
    _refuse_quantized(graph)
    return _Walk(graph).run()


def _refuse_quantized(graph: Graph) -> None:
    slots = [slot for node in graph.nodes for slot in (*node.inputs, *node.outputs)]
    for slot in (*graph.inputs, *slots):
        if slot and slot.is_quantized:
            raise Error(
                f"the model is already quantized (tensor {slot.name!r} is {slot.dtype}), but qkit "
                "reads only float .tflite files; convert it again without quantization"
            )


class _Walk:
    def __init__(self, graph: Graph) -> None:
        self._source = graph
        self._graph = GraphBuilder()
        self._builder = Builder(self._graph)
        self._refusals = Refusals()
        # None marks a tensor that something refused would have defined.
        self._operands: dict[Slot, Operand | Padded | None] = {}

    def run(self) -> Model:
        for node in self._source.nodes:
            if node.op_type not in CONVERTERS:
                self._refusals.note(node.op_type, node.name)
        with self._refusals.raised_together():
            self._build()
        return self._graph.finish()

    def _build(self) -> None:
        for slot in self._source.inputs:
            self._declare(slot, "the list of inputs")
            with self._refusals.blaming("Input", slot.name, f"input {slot.name!r}"):
                self._operands[slot] = self._add_input(slot)

        for node in self._source.nodes:
            if node.op_type in CONVERTERS:
                with self._refusals.blaming(node.op_type, node.name, str(node)):
                    self._add_node(node)
            for slot in node.outputs:
                if slot not in self._operands:
                    self._stand_in(slot)

        for slot in self._source.outputs:
            with self._refusals.blaming("Output", slot.name, f"output {slot.name!r}"):
                self._add_output(slot)

    def _add_input(self, slot: Slot) -> Tensor:
        if slot.dtype != "float32":
            raise UnsupportedError(f"{slot.dtype} data")
        value = self._graph.input(slot.name, slot.dtype, slot.shape, [""] * len(slot.shape))
        return Tensor(value, tuple(size or Symbol() for size in slot.shape), is_constant=False)

    def _stand_in(self, slot: Slot) -> None:
        """Replaces the result of a refused node by an input, to check the nodes that follow."""
        is_usable = slot.dtype == "float32" and slot.shape and 0 not in slot.shape
        self._operands[slot] = self._add_input(slot) if is_usable else None

    def _add_node(self, node: Node) -> None:
        convert = CONVERTERS[node.op_type]
        inputs = _given_inputs(node, convert)
        operands = [
            self._operand(slot, may_be_padded=position == 0 and node.op_type in CONVOLUTIONS)
            for position, slot in enumerate(inputs)
        ]
        if any(operand is None for operand in operands):
            return

        [output] = node.outputs
        self._graph.set_origin(node.name, node.op_type, output.name)
        result = convert(self._builder, node.options, *operands)
        if not isinstance(result, Padded):
            activation = node.options.get("FusedActivationFunction", "NONE")
            result = activate(self._builder, activation, result)
        self._declare(output, str(node))
        self._operands[output] = result

    def _add_output(self, slot: Slot) -> None:
        operand = self._operand(slot, may_be_padded=False)
        if operand is not None and not isinstance(operand, Padded):
            self._graph.set_origin(slot.name, "Constant", slot.name)  # Names a mere array.
            tensor = self._builder.floats(operand)
            self._graph.output(slot.name, tensor.value, [""] * tensor.ndim)

    def _declare(self, slot: Slot, definer: str) -> None:
        if slot in self._operands:
            raise Error(f"{definer} defines the tensor {slot.name!r} a second time")
        self._operands[slot] = None

    def _operand(self, slot: Slot, may_be_padded: bool) -> Operand | Padded | None:
        if slot not in self._operands:
            if slot.is_sparse:
                raise UnsupportedError("a sparse tensor")
            if slot.values is None and slot.dtype != "float32":
                raise UnsupportedError(f"{slot.dtype} data")
            if slot.values is None:
                raise ValueError(f"it needs the tensor {slot.name!r}, which nothing defines")
            return slot.values
        operand = self._operands[slot]
        if isinstance(operand, Padded) and not may_be_padded:
            self._refusals.note("PAD with a use other than as a convolution's input", slot.name)
            return None
        return operand


def _given_inputs(node: Node, convert: Callable[..., object]) -> Sequence[Slot]:
    """Checks the numbers of inputs and outputs. Only inputs at the end can be left out."""
    given = [slot for slot in node.inputs if slot]
    if given != node.inputs[: len(given)]:
        raise ValueError(f"its input {node.inputs.index(None)} is missing")
    try:
        inspect.signature(convert).bind(None, node.options, *given)
    except TypeError:
        raise ValueError(f"it cannot have {len(given)} inputs") from None
    if len(node.outputs) != 1:
        raise ValueError(f"it cannot have {len(node.outputs)} outputs")
    return given
