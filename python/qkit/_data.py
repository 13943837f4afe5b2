"""Turning every form of calibration data into batches that a model takes.

Items are split into samples, and those are regrouped into batches of the model's size. Lists of
indices cannot be split, so an item that has one stays a batch. So does one whose first axis the
model mixes.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, cycle, groupby, islice
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from qkit._arguments import to_array
from qkit._data_items import ArrayFolder, Reader, is_ragged, items, opened, side_by_side
from qkit._float_mode import default_float_mode
from qkit._importing.dtypes import FLOAT_TYPES, INDEX_TYPES
from qkit._native import Error, Model, Port, has_separate_samples
from qkit._paths import StrPath
from qkit._ports import format_shape, format_type, has_shape, stated_dtype
from qkit._progress import Progress

Data: TypeAlias = NDArray[Any] | Mapping[str, Any] | Iterable[Any] | Reader | StrPath
Arrays: TypeAlias = list[NDArray[Any]]  # One for each input, in the model's order.

# Among an item's first rows, a few different ones show whether the model mixes them.
PROBED_ROWS, PROBED_SAMPLES = 32, 6


def watched_batches(data: Data, model: Model, progress: Progress, stage: str) -> Iterator[Arrays]:
    """Yields dense arrays of the types that store the inputs, and holds one batch at a time."""
    inputs = model.inputs
    data = opened(data, inputs)
    done, total = 0, _expected_samples(data, inputs)
    try:
        for batch in _batches(data, model):
            yield batch
            done += samples_in(batch, inputs)
            progress.show(stage, done, total and max(total, done))
    except Error as error:
        if isinstance(data, ArrayFolder) and data.current:
            raise Error(f"{data.current}: {error}") from error.__cause__
        raise


def samples_in(batch: Arrays, inputs: Sequence[Port]) -> int:
    counting = [array for array, port in zip(batch, inputs, strict=True) if not port.is_ragged]
    return len(counting[0]) if counting and counting[0].ndim else 1


def _expected_samples(data: object, inputs: Sequence[Port]) -> int | None:
    """Returns the length of a sequence that starts with a sample, as opposed to a batch."""
    if not inputs or is_ragged(inputs):
        return None
    if isinstance(data, Mapping):
        data = data.get(inputs[0].name)
    is_sequence = isinstance(data, Sequence) or (isinstance(data, np.ndarray) and data.ndim > 0)
    samples: Any = data if is_sequence else ()
    if len(samples) and getattr(samples[0], "ndim", None) == len(inputs[0].shape) - 1:
        return len(samples)
    return None


def _batches(data: Data, model: Model) -> Iterator[Arrays]:
    inputs = model.inputs
    checked = (
        [_checked(value, port) for value, port in zip(item, inputs, strict=True)]
        for item in items(data, inputs)
    )
    size = _batch_size(inputs)
    if size is None:
        for item in checked:
            yield _copy(item, inputs)
        return

    if all(not port.shape[0] for port in inputs):
        yield from _split_if_batches(_group_rows(data, checked, inputs), model)
        return

    samples = (_copy(sample, inputs) for item in checked for sample in _split(item, inputs))
    while group := list(islice(samples, size)):
        yield _stack(list(islice(cycle(group), size)), inputs)


def _group_rows(
    data: Data, checked: Iterable[Arrays], inputs: Sequence[Port]
) -> Iterator[Iterator[Arrays]]:
    """Yields the rows that came together: those of an item, or of an array that is all the data."""
    is_array = isinstance(data, Mapping) or hasattr(data, "shape")

    def find_group(numbered: tuple[int, Arrays]) -> int:
        number, item = numbered
        return -1 if is_array and item[0].ndim < len(inputs[0].shape) else number

    for _, group in groupby(enumerate(checked), find_group):
        yield (_copy(row, inputs) for _, item in group for row in _split(item, inputs))


def _split_if_batches(groups: Iterable[Iterator[Arrays]], model: Model) -> Iterator[Arrays]:
    """A free first axis may count points or tokens, which the model must see together."""
    inputs, is_batch = model.inputs, None
    for rows in groups:
        first, distinct = _read_ahead(rows) if is_batch is None else ([*islice(rows, 1)], [])
        if len(distinct) > 1:
            is_batch = has_separate_samples(model, _stack(distinct, inputs))
        if is_batch is False and first:
            yield _stack([*first, *rows], inputs)
        else:
            yield from (_stack([row], inputs) for row in chain(first, rows))


def _read_ahead(rows: Iterator[Arrays]) -> tuple[list[Arrays], list[Arrays]]:
    """Returns the first few rows, and those of them that differ.

    Equal rows, such as padding, would give the same results even if the model mixed them.
    """
    first: list[Arrays] = []
    distinct: list[Arrays] = []
    for row in islice(rows, PROBED_ROWS):
        first.append(row)
        if not any(all(map(np.array_equal, row, other)) for other in distinct):
            distinct.append(row)
        if len(distinct) == PROBED_SAMPLES:
            break
    return first, distinct


def _batch_size(inputs: Sequence[Port]) -> int | None:
    """Returns 1 for a symbolic batch, and None if the inputs have no first axis in common."""
    if is_ragged(inputs) or not all(port.shape for port in inputs):
        return None
    sizes = {port.shape[0] for port in inputs}
    return (sizes.pop() or 1) if len(sizes) == 1 else None


def _checked(value: object, port: Port) -> NDArray[Any]:
    rows = value if isinstance(value, list | tuple) else [value]
    if any(map(np.ma.is_masked, rows)):
        # What lies under a mask is often a mark such as -9999, which would set the range.
        raise Error(
            f"the data for input {port.name!r} has masked values; fill them as the model will "
            "see them, with numpy.ma.filled, or drop their samples"
        )
    array = to_array(f"the data for input {port.name!r}", value)
    dtype = port.stated_dtype
    takes_floats = dtype in (*FLOAT_TYPES, "float64")
    if array.dtype.name == dtype or (takes_floats and array.dtype.kind == "f"):
        return array
    # NumPy takes an empty list for floats.
    if dtype in INDEX_TYPES and (array.dtype.kind in "iu" or not array.size):
        _check_fits(array, port)
        return array
    message = f"input {port.name!r} takes {dtype}, but the data is {array.dtype.name}"
    if takes_floats and array.dtype.kind in "iu":
        # Raw pixels would calibrate without complaint, and ruin a model that wants them scaled.
        message += "; convert it to floats, scaled as the model expects"
    raise Error(message)


def _check_fits(integers: NDArray[Any], port: Port) -> None:
    limits = np.iinfo(port.dtype)
    for value in (int(integers.min()), int(integers.max())) if integers.size else ():
        if not limits.min <= value <= limits.max:
            raise Error(f"input {port.name!r} takes {port.dtype}, but the data holds {value}")


def _split(item: Arrays, inputs: Sequence[Port]) -> Iterator[Sequence[Any]]:
    columns = []
    for array, port in zip(item, inputs, strict=True):
        batch = array[np.newaxis] if array.ndim < len(port.shape) else array
        if not has_shape(batch.shape, [None, *port.shape[1:]]):
            raise Error(
                f"input {port.name!r} is {format_type(port)}, but the data holds a sample or "
                f"batch of shape {format_shape(array.shape)}"
            )
        columns.append(batch)
    return side_by_side(columns, inputs)


def _copy(arrays: Sequence[NDArray[Any]], inputs: Sequence[Port]) -> Arrays:
    """Always copies, since a generator may fill the same buffer again."""
    with default_float_mode():  # The calibrator reports infinities, with their sample.
        return [
            np.array(array, stated_dtype(port), order="C").view(port.dtype)
            for array, port in zip(arrays, inputs, strict=True)
        ]


def _stack(samples: Sequence[Arrays], inputs: Sequence[Port]) -> Arrays:
    batch = []
    for column, port in zip(zip(*samples, strict=True), inputs, strict=True):
        shapes = sorted({sample.shape for sample in column})
        if len(shapes) > 1:
            raise Error(
                f"input {port.name!r} takes batches of {len(column)}, but samples of shapes "
                f"{format_shape(shapes[0])} and {format_shape(shapes[1])} cannot share one"
            )
        batch.append(np.stack(column))
    return batch
