"""A progress bar on stderr, for work that keeps someone waiting at a terminal."""

import sys
import time
from contextvars import ContextVar
from typing import TYPE_CHECKING, NoReturn, Self

from qkit._lazy_imports import IMPORTING

if TYPE_CHECKING:
    from tqdm import tqdm

_QUIET_SECONDS = 1.0
_IS_NESTED = ContextVar("is_nested", default=False)


def _is_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, OSError, ValueError):  # It may be None, a logger, or closed.
        return False


class Progress:
    """Shows one stage at a time, and leaves nothing on the screen. Within another, it is quiet."""

    def __init__(self) -> None:
        self._is_watched = _is_terminal() and not _IS_NESTED.get()
        self._due = time.monotonic() + _QUIET_SECONDS
        self._bar: tqdm[NoReturn] | None = None
        self._stage = ""

    def __enter__(self) -> Self:
        self._token = _IS_NESTED.set(True)
        return self

    def __exit__(self, *exception: object) -> None:
        _IS_NESTED.reset(self._token)
        self._clear()

    def show(self, stage: str, done: int, total: int | None) -> None:
        if not self._is_watched or time.monotonic() < self._due:
            return
        if self._bar is not None and stage == self._stage:
            self._bar.total = total
            self._bar.update(done - self._bar.n)
            return

        # Importing tqdm takes longer than most calls do.
        with IMPORTING:
            from tqdm import tqdm

        self._clear()
        self._stage = stage
        self._bar = tqdm(desc=stage, initial=done, total=total, unit="", leave=False)

    def _clear(self) -> None:
        if self._bar is not None:
            self._bar.close()
