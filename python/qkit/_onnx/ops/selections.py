"""Ops that pick, repeat or add indices along axes. On arrays, most run at import."""

import numpy as np

from qkit._importing import choices, constants, padding, selections
from qkit._importing.builder import Builder
from qkit._importing.extents import Extent, Symbol
from qkit._importing.operands import (
    Operand,
    Tensor,
    UnsupportedError,
    as_extents,
    as_integers,
    dtype_of,
    normalize_axes,
    normalize_axis,
)
from qkit._onnx.registry import Attributes, anything, converter, one_of

_BORDERS = {"mode": one_of("constant", "edge", "reflect", "wrap")}


@converter("Gather", {"axis": anything})
def gather(build: Builder, attributes: Attributes, x: Operand, indices: Operand) -> Operand:
    """Computed indices [look up a table's rows](python.md#models-with-tables), and cannot read
    computed int32 or int64."""
    return selections.gather(build, x, normalize_axis(attributes["axis"], x.ndim), indices)


@converter("Slice", {"starts": anything, "ends": anything, "axes": anything})
def slice_by_attributes(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    return _slice(build, x, attributes["starts"], attributes["ends"], attributes.get("axes"))


@converter("Slice", since=10)
def slice_by_inputs(
    build: Builder,
    attributes: Attributes,
    x: Operand,
    starts: Operand,
    ends: Operand,
    axes: Operand | None = None,
    steps: Operand | None = None,
) -> Operand:
    """Constant bounds, or an end that is some tensor's symbolic size. That must not exceed the
    axis."""
    return _slice(
        build,
        x,
        as_extents(starts, "starts"),
        as_extents(ends, "ends"),
        None if axes is None else as_integers(axes, "axes"),
        None if steps is None else as_integers(steps, "steps"),
    )


@converter(
    "Split", {"axis": anything, "num_outputs": anything, "split": anything}, several_outputs=True
)
def split(
    build: Builder,
    attributes: Attributes,
    x: Operand,
    sizes: Operand | None = None,
    *,
    outputs: int,
) -> list[Operand]:
    """Along an axis of a fixed size."""
    axis = normalize_axis(attributes["axis"], x.ndim)
    size = x.shape[axis]
    if isinstance(size, Symbol):
        raise UnsupportedError("an axis of a symbolic size")
    lengths = attributes.get("split") if sizes is None else as_integers(sizes, "sizes")
    if lengths is None and "num_outputs" in attributes:
        longest = -(-size // outputs)
        lengths = [longest] * (outputs - 1) + [size - longest * (outputs - 1)]
    elif lengths is None:
        lengths = [size // outputs] * outputs
    if attributes.get("num_outputs", outputs) != outputs or len(lengths) != outputs:
        raise ValueError(f"it has {outputs} outputs, but asks for another number")
    return selections.split(build, x, axis, lengths)


@converter("Tile")
def tile(build: Builder, attributes: Attributes, x: Operand, repeats: Operand) -> Operand:
    counts = as_extents(repeats, "repeats")
    fixed = [count for count in counts if isinstance(count, int)]
    if len(counts) != x.ndim or min(fixed, default=0) < 0:
        raise ValueError(f"cannot repeat {list(x.shape)} by {counts}")
    if not isinstance(x, Tensor) and fixed == counts:
        constants.check_size([max(size, 1) for size in (*x.shape, *fixed)])
        return np.tile(x, fixed)
    for axis, count in enumerate(counts):
        x = selections.tile_axis(build, build.tensor(x), axis, count)
    return x


@converter("Pad", _BORDERS | {"pads": anything, "value": anything})
def pad_by_attributes(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    value = np.array(attributes["value"], np.float32)
    return _pad(build, attributes["mode"], build.floats(x), attributes["pads"], value, None)


@converter("Pad", _BORDERS, since=11)
def pad_by_inputs(
    build: Builder,
    attributes: Attributes,
    x: Operand,
    pads: Operand,
    value: Operand | None = None,
    axes: Operand | None = None,
) -> Operand:
    """Constant sizes. Zeros before a Conv or an AveragePool become its own padding."""
    if value is None or value.shape == (0,):
        value = np.zeros((), dtype_of(x))
    constants.check_same_type(x, value)
    if set(value.shape) - {1}:
        raise ValueError(f"it must have one value, but has {list(value.shape)}")
    listed = None if axes is None else as_integers(axes, "axes")
    return _pad(build, attributes["mode"], x, as_integers(pads, "pads"), value, listed)


@converter("Trilu", {"upper": anything})
def trilu(build: Builder, attributes: Attributes, x: Operand, k: Operand | None = None) -> Operand:
    """A constant `k`, and matrices of a fixed size."""
    diagonals = [0] if k is None else as_integers(k, "k")
    if x.ndim < 2 or len(diagonals) != 1:
        raise ValueError("it takes matrices and one diagonal")
    rows, columns = x.shape[-2:]
    if not isinstance(rows, int) or not isinstance(columns, int):
        raise UnsupportedError("matrices of a symbolic size")
    constants.check_size([max(rows, 1), max(columns, 1)])
    distances = np.arange(columns) - np.arange(rows)[:, np.newaxis]
    is_kept = distances >= diagonals[0] if attributes["upper"] else distances <= diagonals[0]
    return choices.select(build, is_kept, x, np.zeros((), dtype_of(x)))


def _slice(
    build: Builder,
    x: Operand,
    starts: list[Extent],
    ends: list[Extent],
    axes: list[int] | None,
    steps: list[int] | None = None,
) -> Operand:
    axes = normalize_axes(axes or list(range(len(starts))), x.ndim)
    steps = steps or [1] * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps):
        raise ValueError("its starts, ends, axes and steps differ in length")
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        x = selections.slice_axis(build, x, axis, start, end, step)
    return x


def _pad(
    build: Builder, mode: str, x: Operand, sizes: list[int], value: Operand, axes: list[int] | None
) -> Operand:
    axes = list(range(x.ndim)) if axes is None else normalize_axes(axes, x.ndim)
    if len(sizes) != 2 * len(axes):
        raise ValueError(f"it needs two pads for each of {len(axes)} axes, but has {sizes}")
    ends = dict(zip(axes, zip(sizes, sizes[len(axes) :], strict=False), strict=True))
    pads = [ends.get(axis, (0, 0)) for axis in range(x.ndim)]
    if mode == "constant":
        return padding.pad_with(build, x, pads, value)
    return padding.pad(build, x, pads, mode)
