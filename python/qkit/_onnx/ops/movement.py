"""Ops that rearrange elements. On arrays, which includes shapes, they run at import."""

import numpy as np

from qkit._importing import constants, idioms, trails
from qkit._importing.builder import Builder
from qkit._importing.extents import Extent, product
from qkit._importing.operands import (
    Operand,
    Tensor,
    UnsupportedError,
    as_extents,
    as_integers,
    normalize_axes,
    normalize_axis,
)
from qkit._onnx.registry import Attributes, anything, converter, one_of


@converter("Reshape", {"allowzero": one_of(0, 1)})
def reshape(build: Builder, attributes: Attributes, x: Operand, shape: Operand) -> Operand:
    """Symbolic dimensions may move and merge, but two cannot come of one."""
    requested = as_extents(shape, "sizes")
    if attributes.get("allowzero") and 0 in requested:
        raise UnsupportedError("allowzero and a size of 0")
    is_too_low = any(isinstance(size, int) and size < -1 for size in requested)
    if is_too_low or requested.count(-1) > 1 or 0 in requested[x.ndim :]:
        raise ValueError(f"cannot reshape {list(x.shape)} to {requested}")
    return _reshape(build, x, idioms.reshape_target(build, x, requested))


@converter("Flatten", {"axis": anything})
def flatten(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    axis = attributes["axis"]
    split = axis if axis == x.ndim else normalize_axis(axis, x.ndim)
    if split == 0:
        return _reshape(build, x, idioms.reshape_target(build, x, [1, -1]))
    return _reshape(build, x, [product(x.shape[:split]), product(x.shape[split:])])


@converter("Squeeze", {"axes": anything})
def squeeze(
    build: Builder, attributes: Attributes, x: Operand, axes: Operand | None = None
) -> Operand:
    return trails.reshaped(build, x, idioms.squeeze(build, x, _axes(attributes, axes)))


@converter("Unsqueeze", {"axes": anything})
def unsqueeze(
    build: Builder, attributes: Attributes, x: Operand, axes: Operand | None = None
) -> Operand:
    added = _axes(attributes, axes)
    shape: list[Extent] = list(x.shape)
    for axis in sorted(normalize_axes(added, x.ndim + len(added))):
        shape.insert(axis, 1)
    return _reshape(build, x, shape)


@converter("Transpose", {"perm": anything})
def transpose(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    permutation = normalize_axes(attributes.get("perm", list(range(x.ndim))[::-1]), x.ndim)
    return trails.transposed(build, x, idioms.transpose(build, x, permutation), permutation)


@converter("Concat", {"axis": anything})
def concat(build: Builder, attributes: Attributes, *parts: Operand) -> Operand:
    axis = normalize_axis(attributes["axis"], parts[0].ndim)
    arrays = [part for part in parts if not isinstance(part, Tensor)]
    constants.check_same_type(*parts)
    if len(arrays) == len(parts):
        return np.concatenate(arrays, axis)
    filled = [part for part in parts if isinstance(part, Tensor) or part.size]
    return build.op("concat", *map(build.numbers, filled), axis=axis)


def _reshape(build: Builder, x: Operand, shape: list[Extent]) -> Operand:
    return trails.reshaped(build, x, idioms.reshape(build, x, shape))


def _axes(attributes: Attributes, axes: Operand | None) -> list[int]:
    """The axes were an attribute before opset 13, and are an input since."""
    return list(attributes.get("axes", [])) if axes is None else as_integers(axes, "axes")
