"""Decoding ONNX's protobuf messages, any of which may be damaged."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from qkit._file_kinds import ONNX, refuse_other_kinds
from qkit._native import Error
from qkit._paths import read_file

DEFAULT_DOMAINS = ("", "ai.onnx")
OPSETS = range(7, 30)
PROPERTY = "metadata_props."


def read_model(path: Path) -> onnx.ModelProto:
    """Leaves external data where it is, for `tensors`."""
    return parse_model(read_file(path), path)


def parse_model(content: bytes, path: Path | str) -> onnx.ModelProto:
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError as cause:
        refuse_other_kinds(path, content, ONNX)
        raise Error(f"{path}: the file is cut short, damaged, or not an ONNX model") from cause
    if not model.HasField("graph"):  # Protobuf skips unknown fields, so other bytes may decode.
        refuse_other_kinds(path, content, ONNX)
    return model


def read_opset(model: onnx.ModelProto) -> int:
    versions = [entry.version for entry in model.opset_import if entry.domain in DEFAULT_DOMAINS]
    if not model.HasField("graph") or not model.opset_import:
        raise Error("the model lacks its graph or its opset, so it may be cut short")
    if not versions:  # It has only ops of other domains.
        return OPSETS[-1]
    if versions[0] not in OPSETS:
        raise Error(f"qkit reads opsets {OPSETS[0]} to {OPSETS[-1]}, but got opset {versions[0]}")
    return int(versions[0])


def read_metadata(model: onnx.ModelProto) -> dict[str, str]:
    """Returns what a model says of itself, as the flat entries of `qkit.metadata`."""
    fields = {
        "doc_string": read_text(model.doc_string),
        "domain": read_text(model.domain),
        "graph.doc_string": read_text(model.graph.doc_string),
        "graph.name": read_text(model.graph.name),
        "producer_name": read_text(model.producer_name),
        "model_version": str(model.model_version or ""),
    }
    properties = {PROPERTY + read_text(it.key): read_text(it.value) for it in model.metadata_props}
    return {key: text for key, text in fields.items() if text} | properties


def read_text(field: str | bytes) -> str:
    """Protobuf hands out a string field as bytes if it is not UTF-8."""
    return field if isinstance(field, str) else field.decode(errors="backslashreplace")


def type_name(element_type: int) -> str:
    """Returns NumPy's name for an element type of ONNX."""
    if element_type == onnx.TensorProto.STRING:
        return "string"
    try:
        return onnx.helper.tensor_dtype_to_np_dtype(element_type).name
    except KeyError:
        return "unknown"
