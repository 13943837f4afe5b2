"""Turning every form of calibration data into batches that a model takes.

Items are split into samples, and those are regrouped into batches of the model's size. Lists of
indices cannot be split, so an item that has one stays a batch. So does one whose first axis the
model mixes. For a model with state, a batch may be a whole sequence of calls.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, cycle, groupby, islice
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from qkit._data_arrays import Arrays, copy_inputs, split_samples, stack_samples, to_input
from qkit._data_files import FileItems
from qkit._data_items import Reader, items, opened
from qkit._data_sequences import find_sequences, read_sequence
from qkit._native import Error, Model, Port, has_separate_samples
from qkit._paths import StrPath
from qkit._ports import is_ragged, untied
from qkit._progress import Progress
from qkit._statistics import Statistics

Data: TypeAlias = NDArray[Any] | Mapping[str, Any] | Iterable[Any] | Reader | Statistics | StrPath

# Among an item's first rows, a few different ones show whether the model mixes them.
PROBED_ROWS, PROBED_SAMPLES = 32, 6


class FilledBatch(Arrays):
    """A short last batch, whose last `repeats` rows only bring it to the model's size."""

    def __init__(self, arrays: Arrays, repeats: int) -> None:
        super().__init__(arrays)
        self.repeats = repeats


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
        if isinstance(data, FileItems) and data.current:
            raise Error(f"{data.current}: {error}") from error.__cause__
        raise


def samples_in(batch: Arrays, inputs: Sequence[Port]) -> int:
    """Each call of a sequence counts."""
    pairs = zip(batch, inputs, strict=False)
    counting = [array for array, port in pairs if not port.is_ragged and port.fed_by is None]
    calls = 1 + (len(batch) - len(inputs)) // max(len(untied(inputs)), 1)
    return calls * (len(counting[0]) if counting and counting[0].ndim else 1)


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


def _batches(data: Any, model: Model) -> Iterator[Arrays]:
    inputs = model.inputs
    data, has_sequences = find_sequences(data, inputs)
    if has_sequences:
        for item in data:
            yield from read_sequence(item, model)
        return
    checked = (
        [to_input(value, port) for value, port in zip(item, inputs, strict=True)]
        for item in items(data, inputs)
    )
    size = _batch_size(inputs)
    if size is None:
        for item in checked:
            yield copy_inputs(item, inputs)
        return

    if all(not port.shape[0] for port in inputs):
        yield from _split_if_batches(_group_rows(data, checked, inputs), model)
        return

    samples = (
        copy_inputs(sample, inputs) for item in checked for sample in split_samples(item, inputs)
    )
    while group := list(islice(samples, size)):
        batch = stack_samples(list(islice(cycle(group), size)), inputs)
        yield FilledBatch(batch, size - len(group)) if len(group) < size else batch


def _group_rows(
    data: Data, checked: Iterable[Arrays], inputs: Sequence[Port]
) -> Iterator[Iterator[Arrays]]:
    """Yields the rows that came together: those of an item, or of an array that is all the data."""
    is_array = isinstance(data, Mapping) or hasattr(data, "shape")

    def find_group(numbered: tuple[int, Arrays]) -> int:
        number, item = numbered
        return -1 if is_array and item[0].ndim < len(inputs[0].shape) else number

    for _, group in groupby(enumerate(checked), find_group):
        yield (copy_inputs(row, inputs) for _, item in group for row in split_samples(item, inputs))


def _split_if_batches(groups: Iterable[Iterator[Arrays]], model: Model) -> Iterator[Arrays]:
    """A free first axis may count points or tokens, which the model must see together."""
    inputs, is_batch = model.inputs, None
    for rows in groups:
        first, distinct = _read_ahead(rows) if is_batch is None else ([*islice(rows, 1)], [])
        if len(distinct) > 1:
            is_batch = has_separate_samples(model, stack_samples(distinct, inputs))
        if is_batch is False and first:
            yield stack_samples([*first, *rows], inputs)
        else:
            yield from (stack_samples([row], inputs) for row in chain(first, rows))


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
