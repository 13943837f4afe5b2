"""Converting a graph node by node, and gathering all that is unsupported into one error."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import onnx
from numpy.typing import NDArray

import qkit._onnx.ops  # noqa: F401 (registers the converters)
from qkit._importing import symbolic
from qkit._importing.builder import Builder, Origin
from qkit._importing.extents import Extent, Symbol
from qkit._importing.fills import Fill, broadcast, without_fill
from qkit._importing.operands import (
    CODE_TYPES,
    FLOAT_TYPES,
    INDEX_TYPES,
    Operand,
    Tensor,
    UnsupportedError,
    dtype_of,
    restated,
)
from qkit._importing.refusals import Refusals
from qkit._native import Error, GraphBuilder, Model
from qkit._onnx import schemas
from qkit._onnx.bags import LoopNode, with_loops_folded
from qkit._onnx.meanings import ChannelCodes
from qkit._onnx.nodes import Node, needed_nodes
from qkit._onnx.reading import read_opset, read_text, type_name
from qkit._onnx.registry import find_converter
from qkit._onnx.straight_through import without_estimators
from qkit._onnx.tensors import read_tensor
from qkit._onnx.terms import Scope


def convert_model(model: onnx.ModelProto, folder: Path | None) -> Model:
    """`folder` is where external data lies, if the model came from a file."""
    return _Walk(model.graph, read_opset(model), folder).run()


@dataclass(frozen=True)
class _Call:
    node: Node
    convert: Callable[..., Any]  # Takes the operands, and returns what a converter does.
    broadcasts: bool = False
    type_sources: Sequence[int | None] = ()  # For each output, an input that has its type.


class _Walk:
    def __init__(self, graph: onnx.GraphProto, opset: int, folder: Path | None) -> None:
        self._source = graph
        self._opset = opset
        self._folder = folder
        self._initializers = {read_text(tensor.name): tensor for tensor in graph.initializer}
        self._graph = GraphBuilder()
        self._builder = Builder(self._graph)
        self._operands: dict[str, Operand | Fill] = {}
        # The nodes that share a table get the same array, for as long as the builder holds it.
        self._arrays: WeakValueDictionary[str, NDArray[Any]] = WeakValueDictionary()
        self._batches: defaultdict[str, Symbol] = defaultdict(Symbol)
        self._refusals = Refusals()

    def run(self) -> Model:
        if not self._source.output:
            raise Error("the model has no outputs")
        if self._source.sparse_initializer:
            name = read_text(self._source.sparse_initializer[0].values.name)
            raise Error(f"tensor {name!r} is sparse, which qkit does not support")

        calls = self._check_nodes()
        with self._refusals.raised_together():
            # Some limits show only in the operands. Build what can be built, to list those too.
            self._build(calls)
        return self._graph.finish()

    def _check_nodes(self) -> list[_Call]:
        inputs = {read_text(info.name) for info in self._source.input}
        outputs = [read_text(info.name) for info in self._source.output]
        nodes = with_loops_folded(Scope(self._source, self._folder))
        nodes = needed_nodes(without_estimators(nodes), outputs, inputs | self._initializers.keys())
        used = {*outputs, *(name for node in nodes for name in node.inputs)}

        calls = []
        for node in nodes:
            if isinstance(node, LoopNode):
                calls.append(_Call(node, partial(node.convert, self._builder)))
                continue
            converter = find_converter(node.op_type, self._opset)
            schema = schemas.find_schema(node, converter, self._opset) if converter else None
            if converter is None or schema is None:
                self._refusals.note(node.op_type, node.name)
                continue
            with self._refusals.blaming(node.op_type, node.name, str(node)):
                attributes = schemas.read_attributes(node, schema, converter, self._folder)
                schemas.check_inputs(node, schema)
                schemas.check_outputs(node, converter, used)
                convert = partial(converter.convert, self._builder, attributes)
                if converter.several_outputs:
                    convert = partial(convert, outputs=len(node.outputs))
                sources = schemas.type_sources(node, schema)
                calls.append(_Call(node, convert, converter.broadcasts, sources))
        return calls

    def _build(self, calls: list[_Call]) -> None:
        for info in self._source.input:
            name = read_text(info.name)
            if name not in self._initializers:
                with self._refusals.blaming("Input", name, f"input {name!r}"):
                    self._add_input(name, info.type.tensor_type)

        for call in calls:
            node = call.node
            if all(map(self._is_available, filter(None, node.inputs))):
                with self._refusals.blaming(node.op_type, node.name, str(node)):
                    self._add_node(call)

        for info in self._source.output:
            name = read_text(info.name)
            if self._is_available(name):
                with self._refusals.blaming("Output", name, f"output {name!r}"):
                    self._add_output(name, info.type.tensor_type)

    def _add_input(self, name: str, declared: onnx.TypeProto.Tensor) -> None:
        if name in self._operands:
            raise ValueError("it is listed twice")
        dtype = type_name(declared.elem_type)
        if dtype not in ("float32", *CODE_TYPES, *INDEX_TYPES):
            raise UnsupportedError(f"{dtype} data")
        if not declared.HasField("shape"):
            raise UnsupportedError("no stated rank")

        # Some exporters write -1 for a symbolic dimension.
        sizes = [dim.dim_value if dim.dim_value > 0 else None for dim in declared.shape.dim]
        names = _dim_names(declared, sizes)
        shape: list[Extent] = [size or Symbol() for size in sizes]
        # Only a batch is trusted to equal its namesakes: some exporters call every dimension "?".
        if names and names[0]:
            shape[0] = self._batches[names[0]]
        value = self._graph.input(name, dtype, sizes, names)
        self._operands[name] = Tensor(value, tuple(shape), is_constant=False)

    def _add_node(self, call: _Call) -> None:
        node = call.node
        self._builder.set_origin(Origin(node.name, node.op_type, node.outputs[0]))
        if call.broadcasts:
            result = broadcast(call.convert, *map(self._operand, node.inputs))
        else:
            operands = [without_fill(self._operand(name)) if name else None for name in node.inputs]
            result = call.convert(*operands)
        results = result if isinstance(result, Sequence) else [result]
        for name, operand in zip(node.outputs, results, strict=False):
            if isinstance(operand, np.ndarray):
                operand = symbolic.settled(operand)
            self._operands[name] = operand
        for name, source in zip(node.outputs, call.type_sources, strict=False):
            if source is not None:
                self._restate(name, like=node.inputs[source])

    def _restate(self, name: str, like: str) -> None:
        """Converters compute 16-bit floats as float32."""
        result = self._operands.get(name)
        if isinstance(result, Tensor) and dtype_of(result) == "float32":
            operand = self._operand(like)
            dtype = dtype_of(operand.scalar if isinstance(operand, Fill) else operand)
            if dtype in FLOAT_TYPES:
                self._operands[name] = restated(result, dtype)

    def _add_output(self, name: str, declared: onnx.TypeProto.Tensor) -> None:
        self._graph.set_origin(name, "Constant", name)  # Names an output that is a mere array.
        operand = without_fill(self._operand(name))
        if isinstance(operand, ChannelCodes):
            raise UnsupportedError("a scale for each channel")
        if isinstance(operand, Tensor) or operand.dtype != np.int64:
            value = self._builder.tensor(operand).value
        else:
            # What comes from a symbolic shape has forgotten a cast to int32.
            is_narrow = declared.elem_type == onnx.TensorProto.INT32
            value = self._builder.constant(operand.astype(np.int32) if is_narrow else operand).value
        self._graph.output(name, value, _dim_names(declared, value.shape))

    def _is_available(self, name: str) -> bool:
        """A tensor is not available if it depends on something that was refused."""
        return name in self._operands or name in self._initializers

    def _operand(self, name: str) -> Operand | Fill:
        if name in self._operands:
            return self._operands[name]
        if (array := self._arrays.get(name)) is None:
            array = self._arrays[name] = read_tensor(self._initializers[name], self._folder)
        return array


def _dim_names(declared: onnx.TypeProto.Tensor, sizes: list[int | None]) -> list[str]:
    dims = declared.shape.dim
    if len(dims) != len(sizes):
        return [""] * len(sizes)
    return ["" if size else read_text(dim.dim_param) for dim, size in zip(dims, sizes, strict=True)]
