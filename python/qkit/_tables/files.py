"""Writing .qtable files."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from qkit import _native
from qkit._array_files import MatrixFile
from qkit._native import Error
from qkit._paths import check_output_paths
from qkit._progress import Progress
from qkit._tables.packing import Packer

SUFFIX = ".qtable"


def write(path: Path, row_format: _native.RowFormat, pieces: Iterable[NDArray[Any]]) -> None:
    """If this fails or is interrupted, whatever was at `path` stays as it was."""
    if path.suffix.lower() in (".npy", ".npz"):
        raise Error(f"cannot save {path}: the format is {SUFFIX}, not {path.suffix}")
    writer = _native.TableWriter(os.fsencode(path), row_format)
    try:
        for piece in pieces:
            writer.append(piece)
        writer.commit()
    finally:
        writer.discard()


def convert(source: Path, destination: Path, bits: int, search: bool) -> None:
    """Quantizes a .npy file, holding only a piece of it at a time."""
    check_output_paths([destination], [source])
    packer = Packer(str(source), MatrixFile(source), bits, search)
    with Progress() as progress:
        write(destination, packer.format, (piece for _, piece in packer.pieces(progress)))
