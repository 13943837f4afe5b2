"""Converting a graph node by node, and gathering all that is unsupported into one error."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import onnx
from numpy.typing import NDArray

import qkit._onnx.ops  # noqa: F401 (registers the converters)
from qkit._importing import conversions, sizes, symbolic
from qkit._importing.builder import Builder
from qkit._importing.extents import Unknown
from qkit._importing.fills import Fill, broadcast, without_fill
from qkit._importing.operands import (
    FLOAT_TYPES,
    HELD_TYPES,
    Operand,
    Tensor,
    UnsupportedError,
    dtype_of,
    is_symbolic,
    restated,
)
from qkit._importing.refusals import Refusals
from qkit._input_shapes import Shapes, check_names, check_rank
from qkit._native import Error, GraphBuilder, Model
from qkit._onnx import schemas
from qkit._onnx.bags import LoopNode, with_loops_folded
from qkit._onnx.functions import with_functions_inlined
from qkit._onnx.metadata import read_metadata
from qkit._onnx.namesakes import Namesakes
from qkit._onnx.nodes import Node, needed_nodes
from qkit._onnx.reading import read_opset, read_text, type_name
from qkit._onnx.registry import find_converter
from qkit._onnx.straight_through import without_estimators
from qkit._onnx.tensors import read_tensor
from qkit._onnx.terms import Scope

_DEEPEST_SIZE_ARITHMETIC = 100


def convert_model(model: onnx.ModelProto, folder: Path | None, shapes: Shapes) -> Model:
    """`folder` is where external data lies, if the model came from a file."""
    opset = read_opset(model)
    return _Walk(with_functions_inlined(model).graph, opset, folder, shapes).run(
        read_metadata(model)
    )


@dataclass(frozen=True)
class _Call:
    node: Node
    convert: Callable[..., Any]  # Takes the operands, and returns what a converter does.
    broadcasts: bool = False
    type_sources: Sequence[int | None] = ()  # For each output, an input that has its type.


class _Walk:
    def __init__(
        self, graph: onnx.GraphProto, opset: int, folder: Path | None, shapes: Shapes
    ) -> None:
        self._source = graph
        self._opset = opset
        self._folder = folder
        self._initializers = {read_text(tensor.name): tensor for tensor in graph.initializer}
        self._graph = GraphBuilder()
        self._builder = Builder(self._graph)
        self._operands: dict[str, Operand | Fill] = {}
        # The nodes that share a table get the same array, for as long as the builder holds it.
        self._arrays: WeakValueDictionary[str, NDArray[Any]] = WeakValueDictionary()
        self._shapes = shapes
        self._namesakes = Namesakes()
        self._size_arithmetic: dict[str, _Call] = {}  # What made each symbolic array.
        self._sizes_as_data: dict[str, Operand | Fill] = {}
        self._refusals = Refusals()

    def run(self, metadata: Mapping[str, str]) -> Model:
        if not self._source.output:
            raise Error("the model has no outputs")
        if self._source.sparse_initializer:
            name = read_text(self._source.sparse_initializer[0].values.name)
            raise Error(f"tensor {name!r} is sparse, which qkit does not support")

        inputs = [read_text(info.name) for info in self._source.input]
        check_names(self._shapes, [name for name in inputs if name not in self._initializers])
        calls = self._check_nodes()
        with self._refusals.raised_together():
            # Some limits show only in the operands. Build what can be built, to list those too.
            self._build(calls)
        for position, axes in self._namesakes.axes_to_check().items():
            self._graph.require_same_size(position, axes)
        self._graph.set_metadata(metadata)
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
                    self._add_input(name, info.type)
                    self._refusals.note_input(name, self._operands[name].shape)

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

    def _add_input(self, name: str, kind: onnx.TypeProto) -> None:
        if name in self._operands:
            raise ValueError("it is listed twice")
        if not kind.HasField("tensor_type"):
            raise UnsupportedError("a type other than a tensor")
        declared = kind.tensor_type
        dtype = type_name(declared.elem_type)
        if dtype not in HELD_TYPES:
            raise UnsupportedError(f"{dtype} data")
        stated = [dim.dim_value if dim.dim_value > 0 else None for dim in declared.shape.dim]
        if name in self._shapes:
            if declared.HasField("shape"):
                check_rank(name, self._shapes[name], len(declared.shape.dim))
            declared = onnx.helper.make_tensor_type_proto(0, self._shapes[name]).tensor_type
        if not declared.HasField("shape"):
            raise UnsupportedError("no stated rank")

        # Some exporters write -1 for a symbolic dimension.
        lengths = [dim.dim_value if dim.dim_value > 0 else None for dim in declared.shape.dim]
        names = _dim_names(declared, lengths)
        value = self._graph.input(name, dtype, lengths, names)
        self._graph.set_origin(name, "Input", f"{name}.held")
        port = Tensor(value, self._namesakes.add_input(lengths, names), is_constant=False)
        sizes.note(self._builder, port)
        self._builder.batch.note_input(port, stated)
        self._operands[name] = conversions.from_input(self._builder, port)

    def _add_node(self, call: _Call) -> None:
        node = call.node
        self._graph.set_origin(node.name, node.op_type, node.outputs[0])
        has_data = any(isinstance(self._operands.get(name), Tensor) for name in node.inputs)
        fetch = self._as_data if call.broadcasts and has_data else self._operand
        for name, operand in self._convert(call, fetch).items():
            if isinstance(operand, np.ndarray):
                operand = symbolic.settled(operand)
                if is_symbolic(operand):
                    self._size_arithmetic[name] = call
            self._operands[name] = operand
        for name, source in zip(node.outputs, call.type_sources, strict=False):
            if source is not None:
                self._restate(name, like=node.inputs[source])

    def _convert(
        self, call: _Call, fetch: Callable[[str], Operand | Fill]
    ) -> dict[str, Operand | Fill]:
        build, names = self._builder, call.node.inputs
        if call.broadcasts:
            result = broadcast(build, call.convert, *map(fetch, names))
        else:
            result = call.convert(*(without_fill(build, fetch(x)) if x else None for x in names))
        results = result if isinstance(result, Sequence) else [result]
        return dict(zip(call.node.outputs, results, strict=False))

    def _as_data(self, name: str, depth: int = 0) -> Operand | Fill:
        """Has the graph compute a symbolic array, by repeating the arithmetic that made it."""
        operand = self._operand(name)
        if not isinstance(operand, np.ndarray) or name not in self._size_arithmetic:
            return operand
        if name not in self._sizes_as_data:
            if any(isinstance(extent, Unknown) for extent in operand.flat):
                if depth == _DEEPEST_SIZE_ARITHMETIC:
                    raise UnsupportedError(f"arithmetic on symbolic sizes more than {depth} deep")
                fetch = partial(self._as_data, depth=depth + 1)
                self._sizes_as_data |= self._convert(self._size_arithmetic[name], fetch)
            else:
                self._sizes_as_data[name] = sizes.as_tensor(self._builder, operand)
        return self._sizes_as_data[name]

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
        operand = without_fill(self._builder, self._as_data(name))
        if dtype_of(operand) == "int64" and declared.elem_type == onnx.TensorProto.INT32:
            # What comes from a symbolic shape has forgotten a cast to int32.
            operand = conversions.convert(self._builder, self._builder.tensor(operand), "int32")
        value = conversions.to_output(self._builder, operand).value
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
