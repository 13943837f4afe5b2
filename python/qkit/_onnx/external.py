"""Where the external data of an ONNX model lies."""

import os
from collections.abc import Iterator
from pathlib import Path

import onnx

from qkit._onnx.reading import read_text


def data_files(model: onnx.ModelProto, path: Path) -> list[Path]:
    """Returns a file for each location, whether or not the model may read it."""
    names = (read_text(entry.value) for entry in _locations(model))
    return [path.parent / name for name in names if "\0" not in name]


def settle_folder(model: onnx.ModelProto, path: Path) -> Path:
    """Returns the folder that the model's locations are relative to, and must stay within.

    Hugging Face's cache holds a model and its data in one folder, under other names, and links to
    them from another. Then it is the former, and this rewrites the locations.
    """
    if not path.is_symlink():
        return path.parent
    home, entries = Path(os.path.realpath(path)).parent, list(_locations(model))
    targets = [Path(os.path.realpath(file)) for file in data_files(model, path)]
    if len(targets) < len(entries) or not all(target.is_relative_to(home) for target in targets):
        return path.parent
    for entry, target in zip(entries, targets, strict=True):
        entry.value = str(target.relative_to(home))
    return home


def _locations(model: onnx.ModelProto) -> Iterator[onnx.StringStringEntryProto]:
    tensors = [*model.graph.initializer]
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    while nodes:
        for attribute in nodes.pop().attribute:
            tensors += [attribute.t, *attribute.g.initializer]
            nodes += attribute.g.node
    for tensor in tensors:
        yield from (entry for entry in tensor.external_data if entry.key == "location")
