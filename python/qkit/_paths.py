"""File names, as the public functions take them, and reading and writing whole files."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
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


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Replaces no file until all have been written, so that a failure leaves the old ones."""
    _native.write_files([(os.fsencode(path), content) for path, content in contents.items()])


def check_output_paths(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuses an output that cannot be written, or is by any name an input or another output."""
    _native.check_output_paths([*map(os.fsencode, outputs)], [*map(os.fsencode, inputs)])


def unreadable(path: Path, cause: Exception) -> Error:
    reason = cause.strerror if isinstance(cause, OSError) and cause.strerror else cause
    return Error(f"cannot read {path}: {reason}")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as cause:  # Libraries report a damaged file in a dozen types.
        raise unreadable(path, cause) from cause
