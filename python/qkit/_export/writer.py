"""Assembling an ONNX model, with unique names and no unused node."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

import qkit
from qkit._export.metadata import write_metadata
from qkit._native import Error, Port
from qkit._ports import tensor_info

LARGEST_FILE = 2**31 - 1  # Protobuf's limit.
MICROSOFT = "com.microsoft"  # An op of this domain has it before its type.
_FIRST_OPSET = 13  # The first with a scale for each channel.
_OPSETS_OF_TYPES = {"float8": 19, "int4": 21, "float4": 24, "int2": 25}


class _Names:
    def __init__(self, reserved: Sequence[str] = ()) -> None:
        self._taken = set(reserved)

    def take(self, wanted: str) -> str:
        name, number = wanted, 0
        while not name or name in self._taken:
            number += 1
            name = f"{wanted}.{number}"
        self._taken.add(name)
        return name


@dataclass
class _Node:
    op_type: str
    inputs: Sequence[str]
    output: str
    name: str
    attributes: Mapping[str, Any]


class Writer:
    """Tensors are passed around by name. A name that is asked for gets a number if it is taken."""

    def __init__(self, inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
        self._inputs, self._outputs = inputs, outputs
        self._tensors = _Names([port.name for port in (*inputs, *outputs)])
        self._nodes: list[_Node] = []
        self._constants: dict[str, NDArray[Any]] = {}
        self._opset = _FIRST_OPSET

    def require_opset(self, opset: int) -> None:
        self._opset = max(self._opset, opset)

    def constant(self, name: str, values: NDArray[Any]) -> str:
        name = self._tensors.take(name)
        self._constants[name] = values
        return name

    def is_constant(self, tensor: str) -> bool:
        return tensor in self._constants

    def op(
        self, op_type: str, inputs: Sequence[str], tensor: str, name: str = "", **attributes: Any
    ) -> str:
        tensor = self._tensors.take(tensor)
        self._nodes.append(_Node(op_type, inputs, tensor, name or tensor, attributes))
        return tensor

    def cast(self, source: str, dtype: str, tensor: str, name: str = "") -> str:
        saturate = 0 if dtype.startswith("float8") else None
        return self.op("Cast", [source], tensor, name, to=self._element(dtype), saturate=saturate)

    def finish(self, results: Sequence[str], metadata: Mapping[str, str]) -> onnx.ModelProto:
        """Takes the tensor of each output."""
        renamed = self._name_outputs(results)
        needed = {*renamed, *(port.name for port in self._outputs)}
        for node in reversed(self._nodes):
            if node.output in needed:
                needed.update(node.inputs)

        inputs, outputs = ([*map(self._describe, ports)] for ports in (self._inputs, self._outputs))
        opsets = [helper.make_opsetid("", self._opset)]
        model = helper.make_model(
            helper.make_graph([], "qkit", inputs, outputs),
            opset_imports=opsets,
            ir_version=helper.find_min_ir_version_for(opsets),
            producer_name="qkit",
            producer_version=qkit.__version__,
        )
        write_metadata(model, metadata)
        node_names = _Names()
        for node in self._nodes:
            if node.output in needed:
                output, *operands = (renamed.get(x, x) for x in (node.output, *node.inputs))
                name = node_names.take(node.name)
                domain, _, op_type = node.op_type.rpartition(".")
                made = helper.make_node(op_type, operands, [output], name, **node.attributes)
                if domain:
                    made.domain = domain
                model.graph.node.append(made)
        if any(node.domain for node in model.graph.node):
            model.opset_import.append(helper.make_opsetid(MICROSOFT, 1))
        constants = {name: values for name, values in self._constants.items() if name in needed}
        _check_size(model, constants)
        for name, values in constants.items():
            model.graph.initializer.append(numpy_helper.from_array(values, name))
        return model

    def _name_outputs(self, results: Sequence[str]) -> dict[str, str]:
        """Returns the tensors that take an output's name. The other outputs are copies."""
        computed = {node.output for node in self._nodes}
        input_names = {port.name for port in self._inputs}
        renamed: dict[str, str] = {}
        for tensor, port in zip(results, self._outputs, strict=True):
            if port.name in input_names:
                if tensor != port.name:
                    raise Error(f"cannot export the output {port.name!r}: an input has that name")
            elif tensor in computed and tensor not in renamed:
                renamed[tensor] = port.name
            else:
                self._nodes.append(_Node("Identity", [tensor], port.name, port.name, {}))
        return renamed

    def _describe(self, port: Port) -> onnx.ValueInfoProto:
        element = self._element(port.stated_dtype)
        return helper.make_tensor_value_info(port.name, element, tensor_info(port).shape)

    def _element(self, dtype: str) -> int:
        self.require_opset(_OPSETS_OF_TYPES.get(dtype.removeprefix("u").partition("_")[0], 0))
        return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _check_size(model: onnx.ModelProto, constants: Mapping[str, NDArray[Any]]) -> None:
    header = 128  # More than a tensor's type, shape and lengths take.
    size = model.ByteSize() + sum(
        values.nbytes + len(name.encode()) + header for name, values in constants.items()
    )
    if size > LARGEST_FILE:
        raise Error(
            f"cannot export a model of {size:,} bytes: an ONNX file holds at most 2 GB, "
            "and qkit writes no external data"
        )
