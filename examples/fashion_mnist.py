"""Reads Fashion-MNIST (Zalando Research, MIT licence) with numpy alone."""

import gzip
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")


def read(
    split: Literal["train", "test"], folder: Path = DEBIAN_FOLDER
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Returns the pictures, as [N, 1, 28, 28] from 0 to 1, and their labels."""
    prefix = "t10k" if split == "test" else "train"
    pixels = _read_idx(folder / f"{prefix}-images-idx3-ubyte.gz")
    labels = _read_idx(folder / f"{prefix}-labels-idx1-ubyte.gz")
    return pixels[:, np.newaxis].astype(np.float32) / np.float32(255), labels.astype(np.int64)


def _read_idx(path: Path) -> NDArray[np.uint8]:
    if not path.is_file():
        raise SystemExit(
            f"{path} is missing: install the Debian package dataset-fashion-mnist, "
            "or name a folder that holds its four .gz files with --data"
        )
    content = gzip.decompress(path.read_bytes())
    # An IDX file has three bytes of magic, the rank, big-endian extents, then the elements.
    rank = content[3]
    shape = np.frombuffer(content, ">u4", count=rank, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(shape)
