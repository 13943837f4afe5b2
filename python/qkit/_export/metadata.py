"""Writing back what an ONNX model said of itself."""

from collections.abc import Mapping

import onnx

from qkit._native import Error
from qkit._onnx.reading import PROPERTY


def write_metadata(model: onnx.ModelProto, entries: Mapping[str, str]) -> None:
    for key, text in entries.items():
        if key.startswith(PROPERTY):
            model.metadata_props.add(key=key.removeprefix(PROPERTY), value=text)
        elif key in ("doc_string", "domain"):
            setattr(model, key, text)
        elif key == "graph.doc_string":
            model.graph.doc_string = text
        elif key == "model_version":
            try:
                model.model_version = int(text)
            except ValueError:
                raise Error(f"cannot export the model_version {text!r}: it is no int64") from None
