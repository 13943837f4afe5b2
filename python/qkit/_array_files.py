"""Reading .npy and .npz files a piece at a time, however large they are."""

import math
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from qkit._native import Error
from qkit._paths import unreadable

SUFFIXES = (".npy", ".npz")


def find_arrays(folder: Path) -> list[Path]:
    """Returns the folder's own .npy and .npz files, sorted, and without the hidden ones."""
    with _reading(folder):
        visible = [path for path in folder.iterdir() if not path.name.startswith(".")]
    return sorted(path for path in visible if path.suffix.lower() in SUFFIXES)


def open_arrays(path: Path) -> NDArray[Any] | dict[str, Iterable[NDArray[Any]]]:
    """Maps a .npy file into memory, or returns the rows of each array of a .npz file."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise Error(f"cannot read {path}: a data file must be a .npy or a .npz")
    with _reading(path):
        if suffix == ".npy":
            array: NDArray[Any] = npy.open_memmap(path, mode="r")
            return array
        with zipfile.ZipFile(path) as archive:
            return {name.removesuffix(".npy"): _rows(path, name) for name in archive.namelist()}


def load_arrays(path: Path) -> NDArray[Any] | dict[str, NDArray[Any]]:
    """Like `open_arrays`, but reads the arrays of a .npz file whole."""
    if isinstance(opened := open_arrays(path), np.ndarray):
        return opened
    with _reading(path), np.load(path) as archive:
        return dict(archive)


class MatrixFile:
    """A .npy file whose rows are read when sliced. The pages of a mapping would stay resident."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with _reading(path), path.open("rb") as file:
            self.shape, self._is_column_major, self.dtype = _read_header(file)
            self._start = file.tell()
            if any(size < 0 for size in self.shape):
                raise ValueError(f"its shape is {list(self.shape)}")
            held = path.stat().st_size - self._start
            needed = math.prod(self.shape) * self.dtype.itemsize
            if held < needed and not self.dtype.hasobject:
                raise ValueError(f"it is cut short: it holds {held} of its {needed} bytes")

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        height, width = self.shape
        first, stop, _ = rows.indices(height)
        with _reading(self._path), self._path.open("rb") as file:
            if not self._is_column_major:
                return self._read(file, first * width, (stop - first) * width).reshape(-1, width)
            starts = range(first, height * width, height)
            return np.stack([self._read(file, start, stop - first) for start in starts]).T

    def _read(self, file: IO[bytes], first: int, count: int) -> NDArray[Any]:
        file.seek(self._start + first * self.dtype.itemsize)
        data = file.read(count * self.dtype.itemsize)
        if len(data) < count * self.dtype.itemsize:
            raise ValueError("it was cut short while being read")
        return np.frombuffer(data, self.dtype)


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Returns the shape, whether the order is column-major, and the type."""
    try:
        is_first_version = npy.read_magic(stream) == (1, 0)
    except ValueError:
        raise ValueError("it is not a .npy file, as numpy.save writes") from None
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    return read_header(stream)


def _rows(path: Path, member: str) -> Iterator[NDArray[Any]]:
    with _reading(path), zipfile.ZipFile(path) as archive, archive.open(member) as stream:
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


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as cause:  # NumPy, zipfile and zlib report damage in a dozen types.
        raise unreadable(path, cause) from cause
