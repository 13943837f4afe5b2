"""Saying what a file is, once it has turned out not to be the model that its name promises."""

import re
from pathlib import Path

from qkit._native import Error

ONNX = "an ONNX model"
TFLITE = "a TensorFlow Lite model"

_LFS_POINTER = rb"version https://git-lfs\."
# What a file starts with, what that makes it, and what to do about it. The first match counts.
_KINDS = [
    (_LFS_POINTER, "a Git LFS pointer", "fetch the model with `git lfs pull`"),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*(<!--.*?-->\s*)?<(!doctype html|html|head|body)",
        "an HTML page",
        "download the raw file, not the page that shows it",
    ),
    (
        rb"PK\x03\x04.{26}[^/]*/(data\.pkl|data/)|\x80.(\x95.{8})?\x8a\x0al\xfc\x9cF",
        "a PyTorch checkpoint",
        "export the model with torch.onnx.export",
    ),
    (rb"PK\x03\x04", "a zip archive", "unpack it"),
    (rb"\x1f\x8b\x08", "a gzip archive", "unpack it"),
    (rb"\x89HDF\r\n", "an HDF5 file, as Keras saves", "convert the model to ONNX or .tflite"),
    (rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x32\x3a]", ONNX, "end its name in .onnx"),
    (rb".{4}TFL3", TFLITE, "end its name in .tflite"),
]
_HEAD_BYTES = 1024


def is_lfs_pointer(path: Path) -> bool:
    with path.open("rb") as file:
        return re.match(_LFS_POINTER, file.read(_HEAD_BYTES)) is not None


def refuse_other_kinds(path: Path | str, content: bytes, expected: str) -> None:
    """Returns if the content is of the `expected` kind, or of none that is known."""
    for start, kind, remedy in _KINDS:
        if re.compile(start, re.DOTALL).match(content, 0, _HEAD_BYTES):
            if kind == expected:
                return
            raise Error(f"{path}: the file is {kind}, not {expected}; {remedy}")
