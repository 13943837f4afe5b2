"""Initializers that are listed as inputs, which a run may replace.

Many exporters list every weight so. They are therefore imported as constants, and the model is
imported again for a run that does feed some.
"""

import copy
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import onnx

from qkit import _native
from qkit._float_mode import default_float_mode
from qkit._importing.limits import within_memory
from qkit._input_shapes import Shapes
from qkit._onnx.constants import describe_port
from qkit._onnx.importer import convert_model
from qkit._onnx.reading import read_text
from qkit._ports import TensorInfo

_FIRST_IR_VERSION = 4  # Before it, every initializer had to be listed.


@dataclass(frozen=True)
class Defaults:
    names: frozenset[str]
    model: onnx.ModelProto
    folder: Path | None
    shapes: Shapes

    def describe(self) -> list[TensorInfo]:
        return [
            describe_port(it) for it in self.model.graph.input if read_text(it.name) in self.names
        ]

    @default_float_mode()
    @within_memory()
    def import_as_inputs(self, names: Collection[str]) -> _native.Model:
        model = copy.deepcopy(self.model)
        tensors = model.graph.initializer
        for index in reversed(range(len(tensors))):
            if read_text(tensors[index].name) in names:
                del tensors[index]
        return convert_model(model, self.folder, self.shapes)


def find_defaults(model: onnx.ModelProto, folder: Path | None, shapes: Shapes) -> Defaults | None:
    inputs = frozenset(read_text(info.name) for info in model.graph.input)
    names = inputs.intersection(read_text(tensor.name) for tensor in model.graph.initializer)
    if not names or model.ir_version < _FIRST_IR_VERSION:
        return None
    if folder is None:  # The caller may yet change a model of their own.
        return Defaults(names, copy.deepcopy(model), None, shapes)
    return Defaults(names, model, folder.absolute(), shapes)
