"""Converting a graph node by node, and gathering all that is unsupported into one error."""

import inspect
from collections.abc import Callable, Sequence

from qkit._importing.builder import Builder
from qkit._importing.refusals import Refusals, UnsupportedError
from qkit._importing.tensor import Tensor
from qkit._input_shapes import Shapes, check_names, check_rank
from qkit._native import Error, Model
from qkit._tflite.graph import CODE_TYPES, Graph, Node, TensorDecl
from qkit._tflite.ops import CONVERTERS, KEEP_CODES, LAYERS, READ_CODES, SPLITS, activate
from qkit._tflite.quantized import Weights, are_codes, per_tensor


def convert_graph(graph: Graph, shapes: Shapes) -> Model:
    if not graph.outputs:
        raise Error("the model has no outputs")
    check_names(shapes, [decl.name for decl in graph.inputs])
    return _Importer(graph, shapes).run()


class _Importer:
    def __init__(self, graph: Graph, shapes: Shapes) -> None:
        self._source = graph
        self._shapes = shapes
        self._builder = Builder()
        self._graph = self._builder.graph
        self._refusals = Refusals()
        # None marks a tensor that something refused would have defined.
        self._operands: dict[TensorDecl, Tensor | None] = {}

    def run(self) -> Model:
        for node in self._source.nodes:
            if node.op_type not in CONVERTERS:
                self._refusals.note(node.op_type, node.name)
        with self._refusals.raised_together():
            self._build()
        return self._graph.finish()

    def _build(self) -> None:
        for decl in self._source.inputs:
            self._declare(decl, "the list of inputs")
            with self._refusals.blaming("Input", decl.name, f"input {decl.name!r}"):
                port = self._add_input(decl)
                self._refusals.note_input(decl.name, self._shapes.get(decl.name, decl.shape))
                self._graph.set_origin(decl.name, "Input", decl.name)
                self._operands[decl] = port.codes(per_tensor(decl)) if decl.params else port

        for node in self._source.nodes:
            if node.op_type in CONVERTERS:
                with self._refusals.blaming(node.op_type, node.name, str(node)):
                    self._add_node(node)
            for decl in node.outputs:
                if decl not in self._operands:
                    self._stand_in(decl)

        for decl in self._source.outputs:
            with self._refusals.blaming("Output", decl.name, f"output {decl.name!r}"):
                self._add_output(decl)

    def _add_input(self, decl: TensorDecl) -> Tensor:
        if decl.dtype != "float32" and not decl.params:
            raise UnsupportedError(f"{decl.dtype} data")
        shape = self._shapes.get(decl.name, decl.shape)
        check_rank(decl.name, shape, len(decl.shape))
        return self._builder.input(decl.name, decl.dtype, shape, decl.shape)

    def _stand_in(self, decl: TensorDecl) -> None:
        """Replaces the result of a refused node by an input, to check the nodes that follow."""
        is_usable = (decl.dtype == "float32" or decl.params) and decl.shape and 0 not in decl.shape
        self._operands[decl] = self._add_input(decl) if is_usable else None

    def _add_node(self, node: Node) -> None:
        convert = CONVERTERS[node.op_type]
        inputs = _given_inputs(node, convert)
        operands = [x for decl in inputs if (x := self._operand(decl))]
        if len(operands) < len(inputs):
            return

        self._graph.set_origin(node.name, node.op_type, node.name)
        arguments = [_argument(node, at, inputs[at], x) for at, x in enumerate(operands)]
        result = convert(node.options, *arguments)
        results = result if isinstance(result, list) else [result]
        if len(results) != len(node.outputs):
            raise ValueError(f"it cannot have {len(node.outputs)} outputs")
        activation = node.options.get("FusedActivationFunction", "NONE")
        for output, part in zip(node.outputs, results, strict=True):
            self._graph.set_origin(node.name, node.op_type, output.name)
            y = activate(activation, part)
            if output.dtype in CODE_TYPES and y.dtype != output.dtype:
                y = y.floats().op("quantize", quantization=per_tensor(output))
            self._declare(output, str(node))
            self._operands[output] = y

    def _add_output(self, decl: TensorDecl) -> None:
        if operand := self._operand(decl):
            self._graph.set_origin(decl.name, "Constant", decl.name)  # Names a mere array.
            self._graph.output(decl.name, operand.value, [])

    def _declare(self, decl: TensorDecl, definer: str) -> None:
        if decl in self._operands:
            raise Error(f"{definer} defines the tensor {decl.name!r} a second time")
        self._operands[decl] = None

    def _operand(self, decl: TensorDecl) -> Tensor | None:
        if decl not in self._operands:
            if decl.is_sparse:
                raise UnsupportedError("a sparse tensor")
            if decl.values is None and decl.dtype != "float32":
                raise UnsupportedError(f"{decl.dtype} data")
            if decl.values is None:
                raise ValueError(f"it needs the tensor {decl.name!r}, which nothing defines")
            return self._builder.constant(decl.values)
        return self._operands[decl]


def _argument(node: Node, position: int, decl: TensorDecl, operand: Tensor) -> Tensor | Weights:
    """Returns an operand in the form that the node's converter takes."""
    if node.op_type in LAYERS and position == 1:
        return Weights(operand.array("weights"), decl.params)
    if not are_codes(operand):
        return operand
    keeps_codes = node.op_type in KEEP_CODES and node.outputs[0].dtype == decl.dtype
    meant = node.outputs[0] if keeps_codes else decl
    if decl.values is not None or meant.params != decl.params:
        operand = operand.codes(per_tensor(meant))
    return operand if node.op_type in READ_CODES else operand.op("dequantize")


def _given_inputs(node: Node, convert: Callable[..., object]) -> Sequence[TensorDecl]:
    """Checks the numbers of inputs and outputs. Only inputs at the end can be left out."""
    given = [decl for decl in node.inputs if decl]
    if given != node.inputs[: len(given)]:
        raise ValueError(f"its input {node.inputs.index(None)} is missing")
    try:
        inspect.signature(convert).bind(node.options, *given)
    except TypeError:
        raise ValueError(f"it cannot have {len(given)} inputs") from None
    if not node.outputs or (len(node.outputs) > 1 and node.op_type not in SPLITS):
        raise ValueError(f"it cannot have {len(node.outputs)} outputs")
    return given
