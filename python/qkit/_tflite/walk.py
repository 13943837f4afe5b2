"""Converting a graph node by node, and gathering all that is unsupported into one error."""

import inspect
from collections.abc import Callable, Sequence

from qkit._importing.builder import Builder
from qkit._importing.extents import Symbol
from qkit._importing.operands import Operand, Tensor, UnsupportedError, as_array, dtype_of
from qkit._importing.refusals import Refusals
from qkit._importing.weights import Weights
from qkit._input_shapes import Shapes, check_names, check_rank
from qkit._native import Error, GraphBuilder, Model
from qkit._tflite.codes import are_codes, per_tensor
from qkit._tflite.graph import CODE_TYPES, Graph, Node, Slot
from qkit._tflite.ops import CONVERTERS, KEEP_CODES, LAYERS, READ_CODES, SPLITS, activate


def convert_graph(graph: Graph, shapes: Shapes) -> Model:
    if not graph.outputs:
        raise Error("the model has no outputs")
    check_names(shapes, [slot.name for slot in graph.inputs])
    return _Walk(graph, shapes).run()


class _Walk:
    def __init__(self, graph: Graph, shapes: Shapes) -> None:
        self._source = graph
        self._shapes = shapes
        self._graph = GraphBuilder()
        self._builder = Builder(self._graph)
        self._refusals = Refusals()
        # None marks a tensor that something refused would have defined.
        self._operands: dict[Slot, Operand | None] = {}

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
                tensor = self._add_input(slot)
                self._refusals.note_input(slot.name, tensor.shape)
                self._builder.batch.note_input(tensor, slot.shape)
                self._operands[slot] = self._with_meaning(slot, tensor)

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
        shape = self._shapes.get(slot.name, slot.shape)
        check_rank(slot.name, shape, len(slot.shape))
        sizes = [size if isinstance(size, int) else None for size in shape]
        names = [size if isinstance(size, str) else "" for size in shape]
        value = self._graph.input(slot.name, slot.dtype, sizes, names)
        return Tensor(value, tuple(size or Symbol() for size in sizes), is_constant=False)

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
        operands = [self._operand(slot) for slot in inputs]
        if any(operand is None for operand in operands):
            return

        self._graph.set_origin(node.name, node.op_type, node.name)
        arguments = [
            self._argument(node, position, inputs[position], operand)
            for position, operand in enumerate(operands)
            if operand is not None
        ]
        result = convert(self._builder, node.options, *arguments)
        results = result if isinstance(result, list) else [result]
        if len(results) != len(node.outputs):
            raise ValueError(f"it cannot have {len(node.outputs)} outputs")
        activation = node.options.get("FusedActivationFunction", "NONE")
        for output, part in zip(node.outputs, results, strict=True):
            self._graph.set_origin(node.name, node.op_type, output.name)
            stored = self._stored(output, activate(self._builder, activation, part))
            self._declare(output, str(node))
            self._operands[output] = stored

    def _argument(
        self, node: Node, position: int, slot: Slot, operand: Operand
    ) -> Operand | Weights:
        """Returns an operand in the form that the node's converter takes."""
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
        if slot.dtype not in CODE_TYPES or dtype_of(result) == slot.dtype:
            return result
        floats = self._builder.floats(result)
        return self._builder.op("quantize", floats, quantization=per_tensor(slot))

    def _add_output(self, slot: Slot) -> None:
        operand = self._operand(slot)
        if operand is not None:
            self._graph.set_origin(slot.name, "Constant", slot.name)  # Names a mere array.
            tensor = self._builder.tensor(operand)
            self._graph.output(slot.name, tensor.value, [""] * tensor.ndim)

    def _declare(self, slot: Slot, definer: str) -> None:
        if slot in self._operands:
            raise Error(f"{definer} defines the tensor {slot.name!r} a second time")
        self._operands[slot] = None

    def _operand(self, slot: Slot) -> Operand | None:
        if slot not in self._operands:
            if slot.is_sparse:
                raise UnsupportedError("a sparse tensor")
            if slot.values is None and slot.dtype != "float32":
                raise UnsupportedError(f"{slot.dtype} data")
            if slot.values is None:
                raise ValueError(f"it needs the tensor {slot.name!r}, which nothing defines")
            return slot.values
        return self._operands[slot]


def _given_inputs(node: Node, convert: Callable[..., object]) -> Sequence[Slot]:
    """Checks the numbers of inputs and outputs. Only inputs at the end can be left out."""
    given = [slot for slot in node.inputs if slot]
    if given != node.inputs[: len(given)]:
        raise ValueError(f"its input {node.inputs.index(None)} is missing")
    try:
        inspect.signature(convert).bind(None, node.options, *given)
    except TypeError:
        raise ValueError(f"it cannot have {len(given)} inputs") from None
    if not node.outputs or (len(node.outputs) > 1 and node.op_type not in SPLITS):
        raise ValueError(f"it cannot have {len(node.outputs)} outputs")
    return given
