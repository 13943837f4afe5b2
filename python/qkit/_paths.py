"""File names, as the public functions take them."""

import os
from pathlib import Path
from typing import TypeAlias

from qkit._native import Error

StrPath: TypeAlias = str | os.PathLike[str]


def to_path(path: StrPath) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise Error(f"expected a path, but got {type(path).__name__}")
    return Path(path)


def unreadable(path: Path, cause: Exception) -> Error:
    reason = cause.strerror if isinstance(cause, OSError) and cause.strerror else cause
    return Error(f"cannot read {path}: {reason}")
