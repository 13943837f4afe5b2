"""The ONNX importer.

`reading` decodes the file, `nodes` orders its graph, and `importer` hands each node to its
converter. The converters are in `ops`, one family to a module; `registry` says how to write one.
"""

from pathlib import Path

import onnx

from qkit import _native
from qkit._constants import Constants
from qkit._importing.limits import within_memory
from qkit._input_shapes import Shapes
from qkit._native import Error
from qkit._onnx.constants import describe_ports, with_constants
from qkit._onnx.defaults import Defaults, find_defaults
from qkit._onnx.external import data_files, settle_folder
from qkit._onnx.importer import convert_model
from qkit._onnx.reading import parse_model, read_metadata, read_model
from qkit._ports import TensorInfo

_BYTES = "the model's bytes"


def data_files_of(path: Path) -> list[Path]:
    """Returns the files of external data that the model at `path` names."""
    return data_files(read_model(path), path)


def describe(
    source: Path | bytes | onnx.ModelProto,
) -> tuple[list[TensorInfo], list[TensorInfo], dict[str, str]]:
    """Returns the inputs, the outputs and the metadata, as the file states them."""
    if isinstance(source, bytes):
        source = parse_model(source, _BYTES)
    model = read_model(source) if isinstance(source, Path) else source
    return *describe_ports(model), read_metadata(model)


@within_memory()
def import_model(
    source: object, shapes: Shapes, constants: Constants
) -> tuple[_native.Model, Defaults | None]:
    """Converts the file at a Path, its bytes, or a ModelProto."""
    if isinstance(source, bytes):
        source = parse_model(source, _BYTES)
    if isinstance(source, onnx.ModelProto):
        proto = with_constants(source, constants)
        return convert_model(proto, None, shapes), find_defaults(proto, None, shapes)
    if not isinstance(source, Path):
        raise Error(
            "a model must be a path, bytes, an onnx.ModelProto, an ExportedProgram or a "
            f"qkit.Model, but got {type(source).__name__}"
        )
    proto = read_model(source)
    folder = settle_folder(proto, source)
    proto = with_constants(proto, constants)
    defaults = find_defaults(proto, folder, shapes)
    try:
        return convert_model(proto, folder, shapes), defaults
    except Error as error:
        error.args = (f"{source}: {error}",)
        raise
