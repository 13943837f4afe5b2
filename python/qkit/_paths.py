"""File names, as the public functions take them, and reading and writing whole files."""

import os
from pathlib import Path
from typing import TypeAlias

from qkit import _native
from qkit._arguments import shown
from qkit._native import Error

StrPath: TypeAlias = str | os.PathLike[str]


def to_path(path: StrPath) -> Path:
    try:
        is_valid = b"\0" not in os.fsencode(Path(path))
    except TypeError:
        raise Error(f"expected a path, but got {type(path).__name__}") from None
    except UnicodeEncodeError:
        is_valid = False
    if not is_valid:
        raise Error(f"no file can have the name {shown(os.fspath(path))}")
    return Path(path)


def read_file(path: Path) -> bytes:
    """Refuses an empty file, which no format allows."""
    try:
        content = path.read_bytes()
    except OSError as cause:
        raise unreadable(path, cause) from cause
    if not content:
        raise Error(f"{path}: the file is empty")
    return content


def write_file(path: Path, content: bytes) -> None:
    """Replaces the file in one step, so that a failure leaves the old one."""
    _native.write_file(os.fsencode(path), content)


def unreadable(path: Path, cause: Exception) -> Error:
    reason = cause.strerror if isinstance(cause, OSError) and cause.strerror else cause
    return Error(f"cannot read {path}: {reason}")
