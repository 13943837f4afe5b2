"""Reading .npy and .npz files a piece at a time, however large they are."""

import math
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from qkit._paths import reading

SUFFIXES = (".npy", ".npz")


def open_arrays(path: Path) -> NDArray[Any] | dict[str, Iterable[NDArray[Any]]]:
    """Maps a .npy file into memory, or returns the rows of each array of a .npz file."""
    if path.suffix.lower() == ".npy":
        return _map(path)
    with reading(path), zipfile.ZipFile(path) as archive:
        return {name.removesuffix(".npy"): _rows(path, name) for name in archive.namelist()}


def load_arrays(path: Path) -> NDArray[Any] | dict[str, NDArray[Any]]:
    """Like `open_arrays`, but reads the arrays of a .npz file whole."""
    if isinstance(opened := open_arrays(path), np.ndarray):
        return opened
    with reading(path), np.load(path) as archive:
        return dict(archive)


class MatrixFile:
    """A .npy file that is mapped anew for each slice, so that its pages do not stay resident."""

    def __init__(self, path: Path) -> None:
        self._path = path
        mapped = _map(path)
        self.shape, self.dtype = mapped.shape, mapped.dtype
        self._is_row_major = mapped.flags.c_contiguous

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        # Each column may lie in a huge page of its own, all of which a read makes resident.
        width = self.shape[1]
        step = width if self._is_row_major else 8
        pieces = (np.s_[rows, first : first + step] for first in range(0, width, step))
        return np.hstack([np.array(_map(self._path)[piece]) for piece in pieces])


def _map(path: Path) -> NDArray[Any]:
    with reading(path):
        try:
            array: NDArray[Any] = npy.open_memmap(path, mode="r")
        except ValueError as cause:
            raise ValueError(f"it is cut short, or not a .npy file of numbers: {cause}") from cause
    return array


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Returns the shape, whether the order is column-major, and the type."""
    try:
        is_first_version = npy.read_magic(stream) == (1, 0)
    except ValueError:
        raise ValueError("it is not a .npy file, as numpy.save writes") from None
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    return read_header(stream)


def _rows(path: Path, member: str) -> Iterator[NDArray[Any]]:
    with reading(path), zipfile.ZipFile(path) as archive, archive.open(member) as stream:
        shape, column_major, dtype = _read_header(stream)
        if not shape:
            raise ValueError(f"{member} has no axis that counts samples")
        if column_major:
            # Each row is spread over the whole array, so there is nothing to stream.
            yield from np.frombuffer(stream.read(), dtype).reshape(shape, order="F")
            return
        row_bytes = math.prod(shape[1:]) * dtype.itemsize
        for _ in range(shape[0]):
            yield np.frombuffer(stream.read(row_bytes), dtype).reshape(shape[1:])
