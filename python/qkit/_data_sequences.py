"""Calibration data for a model with state.

A *sequence* is one list of arrays: all inputs of its first call, and then the untied inputs of each
later one.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from qkit import _native
from qkit._data_arrays import Arrays, copy_inputs, split_samples, to_input
from qkit._data_items import Reader, by_input, iterate, side_by_side
from qkit._native import Error, Model, Port
from qkit._ports import format_shape, format_type, has_shape, untied


def find_sequences(data: Any, inputs: Sequence[Port]) -> tuple[Any, bool]:
    """Returns the data, and whether its items are sequences. If they give the state, they are
    samples like those of any model."""
    free = untied(inputs)
    if len(free) == len(inputs) or _gives_state(data, inputs):
        return data, False
    if isinstance(data, Mapping):
        names = [port.name for port in free]
        rows = side_by_side(by_input(data, free), free)
        return (dict(zip(names, row, strict=True)) for row in rows), True
    items = iter(data.get_next, None) if isinstance(data, Reader) else iterate(data)
    first = list(islice(items, 1))
    return chain(first, items), not (first and _gives_state(first[0], inputs))


def read_sequence(item: Any, model: Model) -> Iterator[Arrays]:
    """Takes a list of feeds, a feed whose arrays have one more axis that counts calls, or one
    call. A batch of single calls gives several sequences."""
    inputs = model.inputs
    free = untied(inputs)
    if isinstance(item, list):
        if not item:
            raise Error("a sequence of the data has no calls")
        if any(_gives_state(feed, inputs) for feed in item):
            raise Error("a sequence starts from a new state, so its calls cannot give tied inputs")
        yield _start([_read_call(feed, free) for feed in item], model)
        return
    arrays = _read_call(item, free)
    if arrays and arrays[0].ndim > len(free[0].shape):
        yield _start([[*map(np.asarray, call)] for call in side_by_side(arrays, free)], model)
    elif all(map(_fits, arrays, free)):
        yield _start([arrays], model)
    else:
        for sample in split_samples(arrays, free):
            yield _start([[*map(np.asarray, sample)]], model)


def list_calls(sequence: Arrays, model: Model, session: _native.Session) -> Iterator[Arrays]:
    """Yields all inputs of each call, with the state that `session` has there."""
    inputs = model.inputs
    call, rest = sequence[: len(inputs)], iter(sequence[len(inputs) :])
    yield call
    while given := list(islice(rest, len(untied(inputs)))):
        outputs = session.run(call)
        call = [given.pop(0) if it.fed_by is None else outputs[it.fed_by] for it in inputs]
        yield call


def _gives_state(feed: object, inputs: Sequence[Port]) -> bool:
    return isinstance(feed, Mapping) and any(
        port.name in feed for port in inputs if port.fed_by is not None
    )


def _read_call(feed: object, free: Sequence[Port]) -> Arrays:
    return [to_input(value, port) for value, port in zip(by_input(feed, free), free, strict=True)]


def _fits(array: Any, port: Port) -> bool:
    return has_shape(array.shape, port.shape)


def _start(calls: Sequence[Arrays], model: Model) -> Arrays:
    inputs = model.inputs
    free, given = untied(inputs), []
    for call in calls:
        for array, port in zip(call, free, strict=True):
            batch = array[np.newaxis] if array.ndim < len(port.shape) else array
            if not _fits(batch, port):
                raise Error(
                    f"input {port.name!r} is {format_type(port)}, but the data holds a call "
                    f"with the shape {format_shape(array.shape)}"
                )
            given += copy_inputs([batch], [port])
    has_batch = any(port.has_free_batch for port in inputs) and given and given[0].ndim
    state = _native.State(model, len(given[0]) if has_batch else 1).arrays()
    first = given[: len(free)]
    return [*((first if it.fed_by is None else state).pop(0) for it in inputs), *given[len(free) :]]
