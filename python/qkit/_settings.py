"""Running a model whose graph follows from the values of some inputs."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Generic, TypeVar

import numpy as np

from qkit._arguments import to_array
from qkit._constants import NeedsConstantsError
from qkit._lazy_imports import IMPORTING
from qkit._model import Model, load
from qkit._native import Error
from qkit._paths import to_path
from qkit._ports import format_names

_Session = TypeVar("_Session")
_Values = tuple[tuple[str, np.dtype[Any], tuple[int, ...], bytes], ...]
_MOST_SESSIONS = 8


class SessionsBySettings(Generic[_Session]):
    """Imports an ONNX model again for each new value of those inputs, and keeps the last few."""

    def __init__(
        self, source: Any, names: Sequence[str], create: Callable[[Model], _Session]
    ) -> None:
        with IMPORTING:
            from qkit._onnx import describe

        # The caller may yet change a model of their own, or the working folder.
        is_path = isinstance(source, str | os.PathLike)
        self.source = to_path(source).absolute() if is_path else copy.deepcopy(source)
        self.inputs, self.outputs, self.metadata = describe(self.source)
        self._names = tuple(names)
        self._create = create
        self._find = lru_cache(_MOST_SESSIONS)(self._import)

    def find(self, feed: Mapping[str, Any]) -> tuple[_Session, Mapping[str, Any]]:
        """Returns a session, and what is left of the feed."""
        while True:
            names = self._names
            try:
                session = self._find(self._read(feed, names))
            except NeedsConstantsError as error:  # A later node needs more.
                self._names = (*names, *error.names)
            else:
                return session, {name: x for name, x in feed.items() if name not in names}

    def _read(self, feed: Mapping[str, Any], names: Sequence[str]) -> _Values:
        values = []
        for name in names:
            if not isinstance(feed, Mapping) or name not in feed:
                known = format_names(port.name for port in self.inputs)
                raise Error(f"input {name!r} is missing; the model's inputs are {known}")
            value = feed[name]
            array = to_array(f"input {name!r}", value) if isinstance(value, list) else value
            if not isinstance(array, np.ndarray | np.generic) or array.dtype.hasobject:
                given = type(value).__name__
                raise Error(f"input {name!r} takes a NumPy array of numbers, but got {given}")
            values.append((name, array.dtype, array.shape, array.tobytes()))
        return tuple(values)

    def _import(self, values: _Values) -> _Session:
        constants = {
            name: np.frombuffer(data, dtype).reshape(shape) for name, dtype, shape, data in values
        }
        return self._create(load(self.source, constants=constants))
