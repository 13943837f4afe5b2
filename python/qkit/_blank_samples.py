"""Refusing calibration data that shows nothing, as from a loader that failed."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit._data_arrays import Arrays
from qkit._native import Error


def unless_all_blank(batches: Iterable[Arrays]) -> Iterator[Arrays]:
    """Passes the batches on. Some blank ones are natural: silence, or a state at its start."""
    iterator = iter(batches)
    if (first := next(iterator, None)) is None:
        return
    yield first
    are_blank = is_blank(first)
    for batch in iterator:
        are_blank = are_blank and all(map(np.array_equal, batch, first))
        yield batch
    if are_blank and any(array.size for array in first):
        raise Error(
            "every sample of the calibration data is blank, with one value or one colour "
            "throughout; calibrate on real inputs"
        )


def is_blank(batch: Arrays) -> bool:
    return all(map(_is_plain, batch))


def _is_plain(batch: NDArray[Any]) -> bool:
    if batch.size <= 1:
        return not batch.any()
    # Once a black picture is normalized, each channel has a value of its own.
    channel_axes = (1, 3) if batch.ndim == 4 else ()
    planes = [batch.reshape(1, -1)]
    planes += [np.moveaxis(batch, axis, 0).reshape(batch.shape[axis], -1) for axis in channel_axes]
    return any(rows.shape[1] > 1 and (rows == rows[:, :1]).all() for rows in planes)
