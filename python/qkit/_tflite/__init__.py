"""The importer of TensorFlow Lite models.

`reading` decodes the file into a `graph`, and `importer` hands each node to its converter, which
`ops` lists. `quantized` has what quantized models need.
"""

from pathlib import Path

from qkit import _native
from qkit._importing.limits import within_memory
from qkit._input_shapes import Shapes
from qkit._native import Error
from qkit._tflite.importer import convert_graph
from qkit._tflite.reading import read_graph


@within_memory()
def import_model(path: Path, shapes: Shapes) -> _native.Model:
    graph = read_graph(path)
    try:
        return convert_graph(graph, shapes)
    except Error as error:
        raise Error(f"{path}: {error}") from error.__cause__
