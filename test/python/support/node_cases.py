"""The node tests of the `onnx` package, as models that qkit can be asked to run."""

import importlib
import pkgutil
import warnings
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case import node as package

import qkit._onnx.ops  # noqa: F401 (registers the converters)
from qkit._onnx.registry import all_converters

# Every input of these is data. In any other op, those after the first are weights, shapes or axes.
ONLY_DATA = {
    *("Add", "Sub", "Mul", "Div", "Mod", "Sum", "Mean", "Min", "Max", "Concat", "Where"),
    "Attention",
    *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "And", "Or", "Xor"),
}
NO_DATA = {"ConstantOfShape", "Range"}
# These serve only the export of an EmbeddingBag, of which the package has no case.
ONLY_BAGS = {"ConcatFromSequence", "If", "Loop", "SequenceEmpty", "SequenceInsert"}
OLDEST_OPSET = 7


class Case(NamedTuple):
    name: str
    model: onnx.ModelProto
    feeds: dict
    expected: list
    rtol: float
    atol: float


def listed_ops():
    return [it for it in all_converters() if onnx.defs.has(it) and it not in ONLY_BAGS]


def collect(op_type):
    """Returns the cases of one op. They come from importing their module; to import all is slow."""
    names = (op_type.lower(), f"{op_type.lower()}op")
    with warnings.catch_warnings(action="ignore"):
        for module in pkgutil.iter_modules(package.__path__):
            if module.name.replace("_", "") in names:
                importlib.import_module(f"{package.__name__}.{module.name}")
    return [
        _convert(case)
        for case in package._NodeTestCases
        if [node.op_type for node in case.model.graph.node] == [op_type]
        and "_expanded" not in case.name
    ]


def as_in_a_model(case):
    """Makes initializers of the weights, shapes and axes."""
    op_type = case.model.graph.node[0].op_type
    count = len(case.feeds) if op_type in ONLY_DATA else 0 if op_type in NO_DATA else 1
    return _with_inputs(case, count)


def on_constants(case):
    """Makes initializers of all inputs, and casts a result of float64, which no graph holds."""
    case = _with_inputs(case, 0)
    expected = list(case.expected)
    for index, output in enumerate(case.model.graph.output):
        array = expected[index]
        if isinstance(array, np.ndarray) and array.dtype == np.float64:
            name = f"{output.name} as float"
            cast = helper.make_node("Cast", [output.name], [name], to=TensorProto.FLOAT)
            case.model.graph.node.append(cast)
            output.CopyFrom(onnx.ValueInfoProto(name=name))
            with np.errstate(over="ignore"):
                expected[index] = array.astype(np.float32)
    return case._replace(expected=expected)


def _convert(case):
    [(inputs, outputs)] = case.data_sets
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    # A case has the opset in which its op last changed.
    for entry in model.opset_import:
        entry.version = max(entry.version, OLDEST_OPSET)
    feeds = {info.name: _array(x) for info, x in zip(model.graph.input, inputs, strict=True)}
    return Case(case.name, model, feeds, [_array(x) for x in outputs], case.rtol, case.atol)


def _array(value):
    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def _with_inputs(case, count):
    model, feeds = onnx.ModelProto(), dict(case.feeds)
    model.CopyFrom(case.model)
    for info in list(model.graph.input)[count:]:
        if info.type.HasField("tensor_type"):
            model.graph.initializer.append(numpy_helper.from_array(feeds.pop(info.name), info.name))
            model.graph.input.remove(info)
    return case._replace(model=model, feeds=feeds)
