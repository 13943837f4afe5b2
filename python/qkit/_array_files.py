"""Reading .npy and .npz files a row at a time, however large they are."""

import math
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from qkit._native import Error
from qkit._paths import unreadable


def open_arrays(path: Path) -> NDArray[Any] | dict[str, Iterable[NDArray[Any]]]:
    """Maps a .npy file into memory, or returns the rows of each array of a .npz file."""
    suffix = path.suffix.lower()
    if suffix not in (".npy", ".npz"):
        raise Error(f"cannot read {path}: a data file must be a .npy or a .npz")
    with _reading(path):
        if suffix == ".npy":
            array: NDArray[Any] = npy.open_memmap(path, mode="r")
            return array
        with zipfile.ZipFile(path) as archive:
            return {name.removesuffix(".npy"): _rows(path, name) for name in archive.namelist()}


def _rows(path: Path, member: str) -> Iterator[NDArray[Any]]:
    with _reading(path), zipfile.ZipFile(path) as archive, archive.open(member) as stream:
        is_first_version = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, column_major, dtype = read_header(stream)
        if not shape:
            raise ValueError(f"{member} has no axis that counts samples")
        if column_major:
            # Each row is spread over the whole array, so there is nothing to stream.
            yield from np.frombuffer(stream.read(), dtype).reshape(shape, order="F")
            return
        row_bytes = math.prod(shape[1:]) * dtype.itemsize
        for _ in range(shape[0]):
            yield np.frombuffer(stream.read(row_bytes), dtype).reshape(shape[1:])


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as cause:  # NumPy, zipfile and zlib report damage in a dozen types.
        raise unreadable(path, cause) from cause
