"""The ways to describe bags of indices. Kernels check the values; this checks the form."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qkit._arguments import to_array, to_flag
from qkit._native import Error
from qkit._tables.arrays import to_floats, to_integers
from qkit._tables.graphs import Lookup, Storage

_WEIGHT_TYPE = np.dtype("float32")


def to_lookup(
    storage: Storage,
    rows: NDArray[Any],
    indices: ArrayLike,
    lengths: ArrayLike | None,
    offsets: ArrayLike | None,
    include_last_offset: bool,
    weights: ArrayLike | None,
) -> tuple[Lookup, list[NDArray[Any]]]:
    """Returns the signature of a reduce, and its operands."""
    indices = to_integers("indices", indices)
    if weights is not None:
        weights = to_floats("weights", to_array("weights", weights), _WEIGHT_TYPE)

    split = "lengths"
    if offsets is not None:
        if lengths is not None:
            raise Error("give lengths or offsets, not both")
        split = "boundaries" if to_flag("include_last_offset", include_last_offset) else "offsets"
        segments = to_integers("offsets", offsets)
    elif include_last_offset is not False and to_flag("include_last_offset", include_last_offset):
        raise Error("include_last_offset needs offsets")
    elif lengths is not None:
        segments = to_integers("lengths", lengths)
    else:
        # As lengths, bags of a new size need no new program.
        segments = _equal_lengths(indices, weights)
        indices = indices.ravel()
        weights = None if weights is None else weights.ravel()

    lookup = storage, indices.dtype, segments.dtype, split, weights is not None
    if weights is None:
        return lookup, [rows, indices, segments]
    return lookup, [rows, indices, segments, weights]


def _equal_lengths(indices: NDArray[Any], weights: NDArray[Any] | None) -> NDArray[Any]:
    if indices.ndim != 2 and indices.shape != (0,):
        raise Error(
            f"indices of shape {list(indices.shape)} need lengths or offsets, "
            "or else two axes: [bags, length]"
        )
    if weights is not None and weights.shape != indices.shape:
        raise Error(
            f"weights must have the shape of indices, {list(indices.shape)}, "
            f"but have {list(weights.shape)}"
        )
    lengths = np.empty(len(indices), np.int64)
    lengths.fill(indices.shape[-1])  # Quicker than np.full for a few bags.
    return lengths
