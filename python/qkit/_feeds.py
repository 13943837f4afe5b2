"""Reading the inputs of a run, and the names of its outputs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qkit._arguments import shown, to_array, wrong
from qkit._dlpack import borrow, is_dlpack
from qkit._native import Error, Port
from qkit._ports import format_names, stated_dtype

_MAPPINGS = dict, Mapping  # The first is the quicker to check.
_DENSE = 0x101  # NumPy's flags C_CONTIGUOUS and ALIGNED.


class PortTypes(NamedTuple):
    stated: np.dtype[Any]
    stored: np.dtype[Any]


class CallPorts:
    """The inputs that a call takes, and the outputs that it gives."""

    def __init__(self, inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
        self.dtypes = {it.name: PortTypes(stated_dtype(it), np.dtype(it.dtype)) for it in inputs}
        self._names = self.dtypes.keys()
        self._rows = [(name, *types) for name, types in self.dtypes.items()]
        self.positions = {port.name: position for position, port in enumerate(outputs)}
        self.views = [
            (position, stated_dtype(port))
            for position, port in enumerate(outputs)
            if port.stated_dtype != port.dtype
        ]

    def read(self, feed: Any) -> list[NDArray[Any]] | None:
        """Returns the arrays in order, or None unless `feed` has just these inputs.

        A small model takes less time than this would, if it called a function for each array.
        """
        if not isinstance(feed, _MAPPINGS) or feed.keys() != self._names:
            return None
        arrays = []
        for name, stated, stored in self._rows:
            array = feed[name]
            if (
                type(array) is not np.ndarray
                or array.dtype is not stored
                or stated is not stored
                or array.flags.num & _DENSE != _DENSE
            ):
                array = _dense(name, array, PortTypes(stated, stored))
            arrays.append(array)
        return arrays

    def find_outputs(self, names: Sequence[str]) -> list[int]:
        if isinstance(names, str) or not isinstance(names, Sequence):
            raise wrong("output_names", "a list of names or None", names)
        for name in names:
            if not isinstance(name, str) or name not in self.positions:
                known = format_names(self.positions)
                raise Error(f"there is no output {shown(name)}; the model's outputs are {known}")
        return [self.positions[name] for name in names]

    def describe_fault(self, feed: object) -> str:
        if not isinstance(feed, Mapping):
            problem = f"expected a dict of arrays by input name, but got {type(feed).__name__}"
        elif unknown := [name for name in feed if name not in self.dtypes]:
            problem = f"there is no input {shown(unknown[0])}"
        else:
            missing = [name for name in self.dtypes if name not in feed]
            problem = f"input {missing[0]!r} is missing"
        return f"{problem}; the model's inputs are {format_names(self.dtypes)}"


def has_foreign_arrays(feed: object, ports: CallPorts) -> bool:
    return (
        isinstance(feed, Mapping)
        and feed.keys() == ports.dtypes.keys()
        and not all(type(array) is np.ndarray for array in feed.values())
    )


def gpu_input(name: str, array: Any, types: PortTypes, stream: int) -> object:
    if isinstance(array, np.ndarray | np.generic | list | tuple) or is_ort_value(array):
        return _dense(name, array, types)
    if is_dlpack(array):
        return borrow(f"input {name!r}", array, stream)
    raise Error(
        f"input {name!r} takes a NumPy array or a DLPack array on the GPU, "
        f"but got {type(array).__name__}"
    )


def _dense(name: str, array: Any, types: PortTypes) -> NDArray[Any]:
    """Returns `array` as generated code reads it: row-major, aligned, in the host's byte order."""
    if isinstance(array, list | tuple):
        array = _from_list(name, array, types.stated)
    elif is_ort_value(array):
        array = array.numpy()
    if not isinstance(array, (np.ndarray, np.generic)):
        raise Error(f"input {name!r} takes a NumPy array or a list, but got {type(array).__name__}")
    flags, (dtype, stored) = array.flags, types
    if type(array) is np.ndarray and array.dtype == dtype and flags.c_contiguous and flags.aligned:
        return array if dtype is stored else array.view(stored)
    if array.dtype.name != dtype.name:
        raise Error(f"input {name!r} takes {dtype.name}, but got {array.dtype.name}")
    return np.array(array, dtype, order="C").view(stored)


def is_ort_value(value: object) -> bool:
    return hasattr(value, "is_tensor") and hasattr(value, "numpy")


def _from_list(name: str, values: object, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Numbers in a list have no type. They are rounded to floats, and must fit any other."""
    given = to_array(f"input {name!r}", values)
    if given.dtype == dtype:
        return given
    if given.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            array = given.astype(dtype)
        if "float" in dtype.name or np.array_equal(array, given):
            return array
    raise Error(f"input {name!r} takes {dtype.name}, which cannot hold {shown(values)}")
