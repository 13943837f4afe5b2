"""Converting a graph node by node, and gathering all that is unsupported into one error."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx.defs import OpSchema

import qkit._onnx.ops  # noqa: F401 (registers the converters)
from qkit._importing import casts
from qkit._importing.builder import Builder
from qkit._importing.dtypes import HELD_TYPES
from qkit._importing.refusals import Refusals, UnsupportedError
from qkit._importing.tensor import Tensor
from qkit._input_shapes import Shapes, check_names, check_rank
from qkit._native import Error, Model
from qkit._onnx import schemas
from qkit._onnx.functions import with_functions_inlined
from qkit._onnx.nodes import Node, needed_nodes, read_nodes
from qkit._onnx.reading import read_metadata, read_opset, read_text, type_name
from qkit._onnx.registry import Result, find_converter
from qkit._onnx.tensors import read_tensor

_Call = tuple[Node, OpSchema, Callable[..., Result]]  # The callable takes the operands.


def convert_model(model: onnx.ModelProto, folder: Path | None, shapes: Shapes) -> Model:
    """`folder` is where external data lies, if the model came from a file."""
    opset, graph = read_opset(model), with_functions_inlined(model).graph
    return _Importer(graph, opset, folder, shapes).run(read_metadata(model))


class _Importer:
    def __init__(
        self, graph: onnx.GraphProto, opset: int, folder: Path | None, shapes: Shapes
    ) -> None:
        self._source = graph
        self._opset = opset
        self._folder = folder
        self._initializers = {read_text(tensor.name): tensor for tensor in graph.initializer}
        self._builder = Builder()
        self._graph = self._builder.graph
        self._operands: dict[str, Tensor] = {}
        self._shapes = shapes
        self._refusals = Refusals()

    def run(self, metadata: Mapping[str, str]) -> Model:
        if not self._source.output:
            raise Error("the model has no outputs")
        if self._source.sparse_initializer:
            name = read_text(self._source.sparse_initializer[0].values.name)
            raise Error(f"tensor {name!r} is sparse, which qkit does not support")

        inputs = [read_text(info.name) for info in self._source.input]
        check_names(self._shapes, [name for name in inputs if name not in self._initializers])
        outputs = [read_text(info.name) for info in self._source.output]
        nodes = needed_nodes(read_nodes(self._source), outputs, {*inputs, *self._initializers})
        used = {*outputs, *(name for node in nodes for name in node.inputs)}
        calls = [call for node in nodes if (call := self._check_node(node, used))]
        with self._refusals.raised_together():
            # Some limits show only in the operands. Build what can be built, to list those too.
            self._build(calls)
        self._graph.set_metadata(metadata)
        return self._graph.finish()

    def _check_node(self, node: Node, used: Collection[str]) -> _Call | None:
        converter = find_converter(node.op_type, self._opset)
        schema = schemas.find_schema(node, converter, self._opset) if converter else None
        if converter is None or schema is None:
            self._refusals.note(node.op_type, node.name)
            return None
        with self._refusals.blaming(node.op_type, node.name, str(node)):
            attributes = schemas.read_attributes(node, schema, converter, self._folder)
            schemas.check_inputs(node, schema)
            schemas.check_outputs(node, converter, used)
            count = {"outputs": len(node.outputs)} if converter.several_outputs else {}
            return node, schema, partial(converter.convert, attributes, **count)
        return None

    def _build(self, calls: list[_Call]) -> None:
        for info in self._source.input:
            name = read_text(info.name)
            if name not in self._initializers:
                with self._refusals.blaming("Input", name, f"input {name!r}"):
                    self._add_input(name, info.type)

        for node, schema, convert in calls:
            if all(map(self._is_available, filter(None, node.inputs))):
                with self._refusals.blaming(node.op_type, node.name, str(node)):
                    self._add_node(node, schema, convert)

        for info in self._source.output:
            name = read_text(info.name)
            if self._is_available(name):
                with self._refusals.blaming("Output", name, f"output {name!r}"):
                    self._add_output(name, info.type.tensor_type)

    def _add_input(self, name: str, kind: onnx.TypeProto) -> None:
        if name in self._operands:
            raise ValueError("it is listed twice")
        if not kind.HasField("tensor_type"):
            raise UnsupportedError("a type other than a tensor")
        declared = kind.tensor_type
        dtype = type_name(declared.elem_type)
        if dtype not in HELD_TYPES:
            raise UnsupportedError(f"{dtype} data")
        # Some exporters write -1 for a symbolic dimension.
        stated = [
            dim.dim_value if dim.dim_value > 0 else read_text(dim.dim_param)
            for dim in declared.shape.dim
        ]
        shape = self._shapes.get(name, stated)
        if declared.HasField("shape"):
            check_rank(name, shape, len(stated))
        elif name not in self._shapes:
            raise UnsupportedError("no stated rank")
        self._refusals.note_input(name, shape)
        port = self._builder.input(name, dtype, shape, stated)
        self._graph.set_origin(name, "Input", f"{name}.held")
        self._operands[name] = casts.from_input(port)

    def _add_node(self, node: Node, schema: OpSchema, convert: Callable[..., Result]) -> None:
        self._graph.set_origin(node.name, node.op_type, node.outputs[0])
        operands = [self._operand(name) if name else None for name in node.inputs]
        result = convert(*operands)
        if isinstance(result, np.ndarray):
            result = self._builder.constant(result)
        results = result if isinstance(result, list) else [result]
        for name, y, source in zip(
            node.outputs, results, schemas.type_sources(node, schema), strict=False
        ):
            # Converters compute all floats as float32.
            like = y if source is None else operands[source] or y
            is_widened = y.dtype == HELD_TYPES.get(like.dtype) == "float32" != like.dtype
            self._operands[name] = y.restated(like.dtype) if is_widened else y

    def _add_output(self, name: str, declared: onnx.TypeProto.Tensor) -> None:
        self._graph.set_origin(name, "Constant", name)  # Names an output that is a mere array.
        result = casts.to_output(self._operand(name))
        dims = declared.shape.dim if len(declared.shape.dim) == result.ndim else []
        pairs = zip(dims, result.shape, strict=False)
        names = ["" if isinstance(size, int) else read_text(dim.dim_param) for dim, size in pairs]
        self._graph.output(name, result.value, names)

    def _is_available(self, name: str) -> bool:
        """A tensor is not available if it depends on something that was refused."""
        return name in self._operands or name in self._initializers

    def _operand(self, name: str) -> Tensor:
        if name not in self._operands:
            values = read_tensor(self._initializers[name], self._folder)
            self._operands[name] = self._builder.constant(values)
        return self._operands[name]
