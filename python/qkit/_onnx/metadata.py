"""What an ONNX model says of itself, as the flat entries of `qkit.metadata`."""

from collections.abc import Mapping

import onnx

from qkit._native import Error
from qkit._onnx.reading import read_text

_PROPERTY = "metadata_props."


def read_metadata(model: onnx.ModelProto) -> dict[str, str]:
    fields = {
        "doc_string": read_text(model.doc_string),
        "domain": read_text(model.domain),
        "graph.doc_string": read_text(model.graph.doc_string),
        "model_version": str(model.model_version or ""),
    }
    properties = {_PROPERTY + read_text(it.key): read_text(it.value) for it in model.metadata_props}
    return {key: text for key, text in fields.items() if text} | properties


def write_metadata(model: onnx.ModelProto, entries: Mapping[str, str]) -> None:
    for key, text in entries.items():
        if key.startswith(_PROPERTY):
            model.metadata_props.add(key=key.removeprefix(_PROPERTY), value=text)
        elif key in ("doc_string", "domain"):
            setattr(model, key, text)
        elif key == "graph.doc_string":
            model.graph.doc_string = text
        elif key == "model_version":
            try:
                model.model_version = int(text)
            except ValueError:
                raise Error(f"cannot export the model_version {text!r}: it is no int64") from None
