"""Making initializers of some of a model's inputs."""

import copy

import numpy as np
import onnx
from onnx import numpy_helper

from qkit._arguments import shown, to_array
from qkit._constants import Constants
from qkit._native import Error
from qkit._onnx.reading import read_text, type_name
from qkit._ports import TensorInfo, format_names, format_shape, has_shape


def with_constants(model: onnx.ModelProto, constants: Constants) -> onnx.ModelProto:
    if not constants:
        return model
    model = copy.deepcopy(model)
    graph = model.graph
    inputs = {read_text(info.name): info for info in graph.input}
    for name, value in constants.items():
        if name not in inputs:
            known = format_names(inputs)
            raise Error(f"constants names {shown(name)}, but the inputs are {known}")
        for tensor in [it for it in graph.initializer if read_text(it.name) == name]:
            graph.initializer.remove(tensor)
        graph.initializer.append(numpy_helper.from_array(_to_type(value, inputs[name]), name))
        graph.input.remove(inputs[name])
    return model


def describe_ports(model: onnx.ModelProto) -> tuple[list[TensorInfo], list[TensorInfo]]:
    """Returns the inputs and the outputs as the file states them."""
    given = {tensor.name for tensor in model.graph.initializer}
    inputs = [describe_port(info) for info in model.graph.input if info.name not in given]
    return inputs, [describe_port(info) for info in model.graph.output]


def describe_port(info: onnx.ValueInfoProto) -> TensorInfo:
    declared = info.type.tensor_type
    sizes = [
        dim.dim_value if dim.HasField("dim_value") else read_text(dim.dim_param) or None
        for dim in declared.shape.dim
    ]
    element = onnx.TensorProto.DataType.Name(declared.elem_type).lower()
    return TensorInfo(read_text(info.name), sizes, f"tensor({element})")


def _to_type(value: object, info: onnx.ValueInfoProto) -> np.ndarray:
    port, dtype = describe_port(info), type_name(info.type.tensor_type.elem_type)
    given = to_array(f"the constant {port.name!r}", value)
    wanted = [size if isinstance(size, int) and size >= 0 else None for size in port.shape]
    if given.size == 1 and len(wanted) < 2:  # A number stands for a list of one, and the reverse.
        given = given.reshape([1] * len(wanted))
    fits = dtype not in ("string", "unknown") and given.dtype.kind in "biufV"
    with np.errstate(all="ignore"):
        array = given.astype(dtype) if fits else given
    is_exact = "float" in dtype or np.array_equal(array, given)
    if not (fits and is_exact and has_shape(array.shape, wanted)):
        raise Error(
            f"input {port.name!r} takes {dtype}{format_shape(port.shape)}, but got {shown(value)}"
        )
    return array
