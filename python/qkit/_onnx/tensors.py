"""The data of ONNX's tensors, in the model or in files beside it."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, external_data_helper, numpy_helper

from qkit._file_kinds import is_lfs_pointer
from qkit._native import Error
from qkit._onnx.reading import read_text

_MAPPED_TYPES: dict[int, str] = {TensorProto.FLOAT: "<f4", TensorProto.FLOAT16: "<f2"}
_LEAST_MAPPED_ELEMENTS = 2**22


def read_tensor(tensor: onnx.TensorProto, folder: Path | None) -> NDArray[Any]:
    """`folder` holds the model's file, if it came from one. Large external data is mapped."""
    subject = f"tensor {read_text(tensor.name)!r} of shape {list(tensor.dims)}"
    if any(size < 0 for size in tensor.dims):
        raise Error(f"{subject} has a negative dimension")
    if tensor.data_type == TensorProto.STRING:
        raise Error(f"{subject} holds strings, which qkit does not support")
    is_external = external_data_helper.uses_external_data(tensor)
    if folder is None and is_external:
        raise Error(f"{subject} is external data, so load the model by its path")
    if folder and is_external:
        _check_locations(subject, tensor, folder)
    is_large = math.prod(tensor.dims) >= _LEAST_MAPPED_ELEMENTS
    try:
        if folder and is_external and is_large and tensor.data_type in _MAPPED_TYPES:
            return _map(tensor, folder)
        return numpy_helper.to_array(tensor, str(folder or ""))
    except Exception as cause:  # The onnx package has no one type for a bad tensor.
        raise Error(f"the data of {subject} is missing or damaged: {cause}") from cause


def _check_locations(subject: str, tensor: onnx.TensorProto, folder: Path) -> None:
    locations = [
        read_text(entry.value) for entry in tensor.external_data if entry.key == "location"
    ]
    for location in locations:
        if "\0" in location:
            raise Error(f"{subject} is in {location!r}, which no file can be called")
        if not Path(os.path.realpath(folder / location)).is_relative_to(os.path.realpath(folder)):
            message = f"{subject} is in {location!r}, which is outside the model's folder"
            if not Path(location).is_absolute() and ".." not in Path(location).parts:
                message += "; replace the symbolic link with a copy of what it points to"
            raise Error(message)
        if problem := _find_problem(folder / location):
            raise Error(f"{subject} is in {location!r}, which {problem}")


def _find_problem(path: Path) -> str | None:
    """Names the common faults of a file of data, which onnx words obscurely."""
    try:
        if not path.is_file():
            return "is not a file" if path.exists() else "is missing from the model's folder"
        if path.stat().st_nlink > 1:
            return "has hard links that onnx refuses; replace it with a copy"
        return (
            "is a Git LFS pointer; fetch it with `git lfs pull`" if is_lfs_pointer(path) else None
        )
    except OSError as cause:
        return f"cannot be read: {cause.strerror}"


def _map(tensor: onnx.TensorProto, folder: Path) -> NDArray[Any]:
    info = external_data_helper.ExternalDataInfo(tensor)
    path = _checked_path(tensor.name, info.location, folder)
    dtype = np.dtype(_MAPPED_TYPES[tensor.data_type])
    offset, size = info.offset or 0, math.prod(tensor.dims) * dtype.itemsize
    file_size = path.stat().st_size
    if file_size < offset + size:
        raise ValueError(
            f"{path} is cut short: it has {file_size:,} bytes, but needs {offset + size:,}"
        )
    length = file_size - offset if info.length is None else info.length
    if length != size:
        raise ValueError(f"it has {length:,} bytes, but needs {size:,}")
    return np.asarray(np.memmap(path, dtype, "r", offset, tuple(tensor.dims)))


def _checked_path(name: str, location: str, folder: Path) -> Path:
    """Has onnx read one byte, since it refuses a path or a link that leaves the folder."""
    probe = TensorProto(
        name=name, dims=[1], data_type=TensorProto.UINT8, data_location=TensorProto.EXTERNAL
    )
    probe.external_data.add(key="location", value=location)
    probe.external_data.add(key="length", value="1")
    numpy_helper.to_array(probe, str(folder))
    return folder / location
