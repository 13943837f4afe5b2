"""The ONNX importer.

`reading` decodes the file, `nodes` orders its graph, and `importer` hands each node to its
converter. The converters are in `ops`, one family to a module; `registry` says how to write one.
"""

from pathlib import Path

import onnx

from qkit import _native
from qkit._importing.limits import within_memory
from qkit._input_shapes import Shapes
from qkit._native import Error
from qkit._onnx.defaults import Defaults, find_defaults
from qkit._onnx.external import data_files, settle_folder
from qkit._onnx.importer import convert_model
from qkit._onnx.reading import read_model


def data_files_of(path: Path) -> list[Path]:
    """Returns the files of external data that the model at `path` names."""
    return data_files(read_model(path), path)


@within_memory()
def import_model(source: object, shapes: Shapes) -> tuple[_native.Model, Defaults | None]:
    """Converts the file at a Path, or a ModelProto."""
    if isinstance(source, onnx.ModelProto):
        return convert_model(source, None, shapes), find_defaults(source, None, shapes)
    if not isinstance(source, Path):
        raise Error(
            "a model must be a path, an onnx.ModelProto or a qkit.Model, "
            f"but got {type(source).__name__}"
        )
    proto = read_model(source)
    folder = settle_folder(proto, source)
    defaults = find_defaults(proto, folder, shapes)
    try:
        return convert_model(proto, folder, shapes), defaults
    except Error as error:
        raise Error(f"{source}: {error}") from error.__cause__
