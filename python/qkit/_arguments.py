"""Checks on arguments, which the extension would refuse with a TypeError."""

import math
import reprlib
from collections.abc import Sequence
from contextlib import suppress
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from qkit._native import Error

ALL_CORES = 0  # As a thread count of the extension.

_MOST_THREADS = 1024  # As in ThreadPool.h.
_Choice = TypeVar("_Choice", int, str)
_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 200


def shown(value: object) -> str:
    """A `repr` for messages: short, and safe on an integer with more digits than Python prints."""
    try:
        return _SHORT.repr(value)
    except ValueError:
        return f"a huge {type(value).__name__}"


def wrong(name: str, wanted: str, value: object) -> Error:
    return Error(f"{name} must be {wanted}, but is {shown(value)}")


def as_integer(value: object) -> int | None:
    return int(value) if isinstance(value, Integral) and not isinstance(value, bool) else None


def to_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise wrong(name, "True or False", value)
    return bool(value)


def to_number(name: str, value: Any) -> float:
    if getattr(value, "ndim", None) == 0:  # As a metric in NumPy or PyTorch gives.
        value = value.item()
    if isinstance(value, Real) and not isinstance(value, bool):
        with suppress(OverflowError):
            if math.isfinite(value):
                return float(value)
    raise wrong(name, "a finite number", value)


def to_choice(name: str, value: object, choices: Sequence[_Choice]) -> _Choice:
    for choice in choices:
        if isinstance(value, Integral | str) and value == choice:
            return choice
    raise wrong(name, f"one of {', '.join(map(repr, choices))}", value)


def to_text(name: str, value: str) -> str:
    try:
        value.encode()
    except UnicodeEncodeError:
        raise wrong(name, "valid Unicode", value) from None
    return value


def to_array(name: str, value: object) -> NDArray[Any]:
    try:
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as cause:  # The last is PyTorch's.
        raise Error(f"{name} cannot be read as an array: {cause}") from cause


def to_patterns(name: str, value: Any) -> list[str]:
    is_many = np.iterable(value) and not isinstance(value, str | bytes)
    patterns = list(value) if is_many else [value]
    for pattern in patterns:
        if not isinstance(pattern, str):
            raise Error(f"{name} takes strings, but got {shown(pattern)}")
    return [to_text(name, pattern) for pattern in patterns]


def to_target(target: object) -> str:
    if not isinstance(target, str):
        raise wrong("target", "a name such as 'cpu'", target)
    return to_text("target", target)


def to_thread_count(threads: int | None) -> int:
    if threads is not None and not 0 < (as_integer(threads) or 0) <= _MOST_THREADS:
        raise wrong("threads", f"a positive integer up to {_MOST_THREADS}, or None", threads)
    return int(threads or ALL_CORES)
