"""Keeps files that are slow to make under build/bench/."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

FOLDER = Path(__file__).resolve().parent.parent / "build" / "bench"
COMPILE_CACHE_VARIABLE = "QKIT_CACHE_DIR"


def file(name: str, write: Callable[[Path], None]) -> Path:
    """Returns the cached file `name`, which `write` makes if it is absent."""
    path = FOLDER / name
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        # An interrupted run must leave nothing that the next one would trust.
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            draft = Path(scratch) / name
            write(draft)
            draft.replace(path)
    return path


def turn_off_compile_cache() -> None:
    """qkit's own cache of compiled code would hide the time that compiling takes."""
    os.environ[COMPILE_CACHE_VARIABLE] = ""


def fingerprint(*ingredients: bytes) -> str:
    """Returns a part of a file name that changes with whatever the file is made from."""
    digest = hashlib.sha256()
    for ingredient in ingredients:
        digest.update(hashlib.sha256(ingredient).digest())
    return digest.hexdigest()[:12]
