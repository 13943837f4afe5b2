"""Reading every form of data as a stream of items.

An item has one value for each input of a model, and is a sample or a batch.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from qkit._arguments import shown
from qkit._data_files import list_samples, open_path
from qkit._native import Error, Port
from qkit._paths import to_path
from qkit._ports import format_names, has_shape, is_ragged, untied
from qkit._statistics import Statistics

AMBIGUOUS_PAIR = (
    "a tuple of two such arrays may be two batches, or inputs and their targets; "
    "pass a list of the batches, or the inputs alone"
)


@runtime_checkable
class Reader(Protocol):
    """ONNX Runtime's CalibrationDataReader."""

    def get_next(self) -> Any: ...


def opened(data: Any, inputs: Sequence[Port]) -> Any:
    """Returns arrays, a dict of them, an iterable or a reader."""
    if isinstance(data, str | os.PathLike):
        return open_path(to_path(data), inputs)
    if isinstance(data, Statistics):
        return list_samples(data, inputs)
    if is_dataset_with_targets(data, untied(inputs)):
        data = data[0]
    return _from_frame(data, untied(inputs)) if _is_frame(data) else data


def items(data: Any, inputs: Sequence[Port]) -> Iterator[Sequence[object]]:
    """Takes what `opened` returns."""
    if isinstance(data, Reader):
        while (item := data.get_next()) is not None:
            yield by_input(item, inputs)
    elif is_ragged(inputs) and isinstance(data, Mapping | np.ndarray):
        yield by_input(data, inputs)
    elif isinstance(data, Mapping):
        yield from side_by_side(by_input(data, inputs), inputs)
    else:
        for item in iterate(data):
            yield by_input(item, inputs)


def side_by_side(columns: Sequence[object], inputs: Sequence[Port]) -> Iterator[Sequence[Any]]:
    end = object()
    for count, row in enumerate(zip_longest(*map(iterate, columns), fillvalue=end)):
        for value, port in zip(row, inputs, strict=True):
            if value is end:
                raise Error(f"input {port.name!r} has {count} samples, but another has more")
        yield row


def iterate(data: Any) -> Iterator[Any]:
    # Python would read such a data set of PyTorch's past its length.
    if not hasattr(data, "__iter__") and hasattr(data, "__len__") and hasattr(data, "__getitem__"):
        return map(data.__getitem__, range(len(data)))
    try:
        iterator: Iterator[Any] = iter(data)
    except TypeError:
        raise Error(
            "data must be an array whose first axis counts samples, an iterable, a reader or a "
            f"file, but got {type(data).__name__}"
        ) from None
    return iterator


def by_input(item: Any, inputs: Sequence[Port]) -> list[Any]:
    """Orders the values of a dict, leaving out those that are no input, such as labels."""
    if has_targets(item, inputs):
        item = item[0]
    if _is_frame(item):
        item = _from_frame(item, inputs)
    names = [port.name for port in inputs]
    if not isinstance(item, Mapping):
        if len(names) != 1:
            raise Error(f"data must be keyed by input name: the inputs are {format_names(names)}")
        return [item]
    for name in names:
        if name not in item:
            raise Error(f"the data lacks input {name!r}; its keys are {format_names(item)}")
    values = (item[name] for name in names)
    return [_to_matrix(value, _columns(value)) if _is_frame(value) else value for value in values]


def has_targets(item: Any, inputs: Sequence[Port]) -> bool:
    """Tells `(input, target, ...)` from the rows of one sample, and from a list of samples."""
    if not isinstance(item, tuple | list) or not item:
        return False
    if isinstance(item[0], Mapping):
        keys = item[0].keys()
        is_like_first = (isinstance(other, Mapping) and other.keys() == keys for other in item[1:])
        return isinstance(item, tuple) or not any(is_like_first)
    if len(inputs) != 1 or _rank(item[0]) < max(len(inputs[0].shape) - 1, 1):
        return False
    if isinstance(item, tuple):
        return True

    # PyTorch's DataLoader makes a list of each tuple.
    are_samples = all(_fits(value, inputs[0].shape[1:]) for value in item)
    if are_samples and len(item) == 2:
        raise Error(
            "a list of two such arrays may be two samples, or an input and its target; "
            "stack the samples, or make the pair a tuple"
        )
    are_all_like_first = all(_rank(value) == _rank(item[0]) for value in item)
    return hasattr(item[0], "shape") and (len(item) <= 2 or not are_all_like_first)


def is_dataset_with_targets(data: Any, inputs: Sequence[Port]) -> bool:
    """Tells `(inputs, targets)` from a tuple of two samples or batches."""
    if not isinstance(data, tuple) or len(data) != 2 or not inputs:
        return False
    if isinstance(data[0], Mapping):
        return not isinstance(data[1], Mapping)
    batch = [None, *inputs[0].shape[1:]]
    if not _fits(data[0], batch) or not _rank(data[1]) or len(data[0]) != len(data[1]):
        return False
    if _fits(data[1], batch):
        raise Error(AMBIGUOUS_PAIR)
    return True


def _rank(value: Any) -> int:
    if isinstance(value, tuple | list):
        return 1 + (_rank(value[0]) if value else 0)
    return len(getattr(value, "shape", ()))


def _fits(value: Any, shape: Sequence[int | None]) -> bool:
    return hasattr(value, "shape") and has_shape(value.shape, shape)


def _is_frame(value: object) -> bool:
    """Those of pandas, Polars and Arrow all have these, and do not iterate over their rows."""
    return hasattr(value, "columns") and hasattr(value, "__array__")


def _columns(frame: Any) -> list[Any]:
    return list(getattr(frame, "column_names", frame.columns))


def _from_frame(frame: Any, inputs: Sequence[Port]) -> object:
    """Takes a column for each input if they have their names, and else all for the only one."""
    names = _columns(frame)
    if len(inputs) == 1 and inputs[0].name not in names:
        return _to_matrix(frame, names)
    arrays: dict[object, Any] = dict.fromkeys(names)
    for port in inputs:
        if port.name in names:
            column = np.asarray(frame[port.name])
            is_table = column.ndim == 1 and column.dtype != object and len(port.shape) == 2
            arrays[port.name] = column[:, np.newaxis] if is_table else column
    return arrays


def _to_matrix(frame: Any, names: Sequence[Any]) -> NDArray[Any]:
    columns = [np.asarray(frame[name]) for name in names]
    for name, column in zip(names, columns, strict=True):
        if column.dtype.kind not in "biuf":
            raise Error(f"column {shown(name)} of the data frame does not hold only numbers")
    if not columns:
        raise Error("the data frame has no columns")
    return np.column_stack(columns)
