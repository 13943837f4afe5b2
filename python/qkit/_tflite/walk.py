"""Converting a graph node by node, and gathering all that is unsupported into one error."""

import inspect
from collections.abc import Callable, Sequence

from qkit._importing.builder import Builder
from qkit._importing.extents import Symbol
from qkit._importing.operands import Operand, Tensor, UnsupportedError, as_array
from qkit._importing.refusals import Refusals
from qkit._native import Error, GraphBuilder, Model
from qkit._tflite.codes import Weights, are_codes, per_tensor
from qkit._tflite.graph import CODE_TYPES, Graph, Node, Slot
from qkit._tflite.ops import CONVERTERS, CONVOLUTIONS, KEEP_CODES, LAYERS, READ_CODES, activate
from qkit._tflite.windows import Padded


def convert_graph(graph: Graph) -> Model:
    if not graph.outputs:
        raise Error("the model has no outputs")
    return _Walk(graph).run()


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
                self._operands[slot] = self._with_meaning(slot, self._add_input(slot))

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
        if slot.dtype != "float32" and not slot.meaning:
            raise UnsupportedError(f"{slot.dtype} data")
        value = self._graph.input(slot.name, slot.dtype, slot.shape, [""] * len(slot.shape))
        return Tensor(value, tuple(size or Symbol() for size in slot.shape), is_constant=False)

    def _with_meaning(self, slot: Slot, port: Tensor) -> Tensor:
        """The graph takes an integer input as codes of scale 1."""
        if not slot.meaning:
            return port
        self._graph.set_origin(slot.name, "Input", slot.name)
        return self._builder.codes(port, per_tensor(slot))

    def _stand_in(self, slot: Slot) -> None:
        """Replaces the result of a refused node by an input, to check the nodes that follow."""
        is_usable = (slot.dtype == "float32" or slot.meaning) and slot.shape and 0 not in slot.shape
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
        arguments = [
            self._argument(node, position, inputs[position], operand)
            for position, operand in enumerate(operands)
            if operand is not None
        ]
        result = convert(self._builder, node.options, *arguments)
        if not isinstance(result, Padded):
            activation = node.options.get("FusedActivationFunction", "NONE")
            result = self._stored(output, activate(self._builder, activation, result))
        self._declare(output, str(node))
        self._operands[output] = result

    def _argument(
        self, node: Node, position: int, slot: Slot, operand: Operand | Padded
    ) -> Operand | Padded | Weights:
        """Returns an operand in the form that the node's converter takes."""
        if isinstance(operand, Padded):
            return operand
        if node.op_type in LAYERS and position == 1:
            return Weights(as_array(operand, "weights"), slot.meaning)
        if not are_codes(operand):
            return operand
        keeps_codes = node.op_type in KEEP_CODES and node.outputs[0].dtype == slot.dtype
        meant = node.outputs[0] if keeps_codes else slot
        if not isinstance(operand, Tensor) or meant.meaning != slot.meaning:
            operand = self._builder.codes(operand, per_tensor(meant))
        return operand if node.op_type in READ_CODES else self._builder.op("dequantize", operand)

    def _stored(self, slot: Slot, result: Operand) -> Operand:
        if slot.dtype not in CODE_TYPES:
            return result
        floats = self._builder.floats(result)
        return self._builder.op("quantize", floats, quantization=per_tensor(slot))

    def _add_output(self, slot: Slot) -> None:
        operand = self._operand(slot, may_be_padded=False)
        if operand is not None and not isinstance(operand, Padded):
            self._graph.set_origin(slot.name, "Constant", slot.name)  # Names a mere array.
            tensor = self._builder.tensor(operand)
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
