"""Slicing and gathering along one axis."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit._importing import constants, idioms, lookups, sizes, trails
from qkit._importing.builder import Builder
from qkit._importing.extents import Extent, Symbol, product
from qkit._importing.operands import (
    FLOAT_TYPES,
    INDEX_TYPES,
    NARROW_CODE_TYPES,
    Operand,
    Tensor,
    UnsupportedError,
    as_integers,
    dtype_of,
    is_symbolic,
    restated,
)
from qkit._native import Quantization

END = 2**63 - 1  # Of any axis.
_BEYOND_ANY_AXIS = 2**31 - 1  # Some exporters write this for the end.


def slice_axis(
    build: Builder, x: Operand, axis: int, start: Extent, end: Extent, step: int = 1
) -> Operand:
    """The bounds are those of ONNX."""
    size, end = x.shape[axis], build.batch.size(x, axis, end)
    if step == 0:
        raise ValueError("a step cannot be 0")
    reaches_end = end == size or (isinstance(end, int) and end >= _BEYOND_ANY_AXIS)
    if (start, step) == (0, 1) and reaches_end:
        return x
    if end == size:
        end = END
    if isinstance(start, Symbol) or (isinstance(end, Symbol) and (start < 0 or step != 1)):
        raise UnsupportedError("symbolic bounds, other than an end")
    if isinstance(end, Symbol):
        return slice_axis(build, _first(build, x, axis, end), axis, start, END)
    if isinstance(size, Symbol):
        return build.op("slice", build.tensor(x), axis=axis, start=start, end=end, step=step)

    # Going backwards from before the first element, ONNX takes that element and Python none.
    span = slice(max(start, -size), end, step)
    if not isinstance(x, Tensor):
        return x[(*[slice(None)] * axis, span)]
    if not (indices := range(size)[span]):
        return _empty(x, axis)
    result = build.op("slice", build.tensor(x), axis=axis, start=start, end=end, step=step)
    return trails.taken(build, x, result, axis, indices)


def split(build: Builder, x: Operand, axis: int, lengths: list[int]) -> list[Operand]:
    size = x.shape[axis]
    if sum(lengths) != size or min(lengths) < 0:
        raise ValueError(f"cannot split a size of {size} into {lengths}")
    ends = np.cumsum(lengths).tolist()
    return [
        slice_axis(build, x, axis, end - length, end)
        for length, end in zip(lengths, ends, strict=True)
    ]


def gather(build: Builder, x: Operand, axis: int, indices: Operand) -> Operand:
    """Puts the axes of the indices in the place of `axis`. Negative ones count from its end."""
    if isinstance(indices, Tensor):
        return _look_up(build, x, axis, indices)
    size, positions = x.shape[axis], as_integers(indices, "indices")
    if isinstance(size, int):
        for position in positions:
            if not -size <= position < size:
                raise ValueError(f"index {position} is out of range for size {size}")
        positions = [position % size for position in positions]
    shape = [*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]]
    if not isinstance(x, Tensor):
        constants.check_size([*x.shape[:axis], len(positions), *x.shape[axis + 1 :]])
        return idioms.reshape(build, x.take(np.array(positions, np.int64), axis), shape)
    result = _take(build, x, axis, positions)
    return trails.reshaped(build, result, idioms.reshape(build, result, shape))


def tile_axis(build: Builder, x: Tensor, axis: int, repeats: Extent) -> Operand:
    size = x.shape[axis]
    if repeats == 1:
        return x
    if isinstance(size, int) and isinstance(repeats, int):
        constants.check_size([size, repeats, 16])  # A list of Python's integers is that heavy.
        return _take(build, x, axis, list(range(size)) * repeats)
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    copies = build.reshape(x, [*before, 1, size, *after])
    copies = sizes.expand(build, copies, [repeats, 1, *[1] * len(after)])
    return idioms.reshape(build, copies, [*before, product([repeats, size]), *after])


def _take(build: Builder, x: Tensor, axis: int, positions: list[int]) -> Operand:
    if not positions:
        return _empty(x, axis)
    if min(positions) < 0:  # Only a slice counts from the end of a symbolic axis.
        parts = [slice_axis(build, x, axis, at, at + 1 or END) for at in positions]
        return build.op("concat", *map(build.tensor, parts), axis=axis)
    result = build.op("take", build.tensor(x), axis=axis, indices=positions)
    return trails.taken(build, x, result, axis, positions)


def _empty(x: Tensor, axis: int) -> NDArray[Any]:
    """The graph has no empty tensors, but a concat can skip this array."""
    shape = [size for size in x.shape if isinstance(size, int)]
    if len(shape) != x.ndim:
        raise UnsupportedError("an empty result of a symbolic shape")
    return np.zeros([*shape[:axis], 0, *shape[axis + 1 :]], dtype_of(x))


def _first(build: Builder, x: Operand, axis: int, count: Symbol) -> Tensor:
    """Returns a symbolic number of leading indices, such as the positions of a sequence."""
    positions = sizes.count(build, count)
    if isinstance(x, Tensor) or not _is_arange(x, axis):
        return _look_up(build, x, axis, positions)
    return build.reshape(positions, [*x.shape[:axis], count, *x.shape[axis + 1 :]])


def _is_arange(array: NDArray[Any], axis: int) -> bool:
    return array.dtype == np.int64 and np.array_equal(array.ravel(), range(array.shape[axis]))


def _look_up(build: Builder, x: Operand, axis: int, indices: Tensor) -> Tensor:
    others = [other for other in range(x.ndim) if other != axis]
    row = [x.shape[other] for other in others]
    table = x if axis == 0 else idioms.transpose(build, x, [axis, *others])
    if x.ndim != 2:
        table = idioms.reshape(build, table, [x.shape[axis], product(row)])
    rows = build.reshape(_rows(build, table, indices), [*indices.shape, *row])
    if axis == 0:
        return rows
    order = list(range(rows.ndim))
    leading, rest = order[: indices.ndim], order[indices.ndim :]
    return build.op("transpose", rows, permutation=[*rest[:axis], *leading, *rest[axis:]])


def _rows(build: Builder, table: Operand, indices: Tensor) -> Tensor:
    dtype = dtype_of(table)
    if is_symbolic(table):
        raise UnsupportedError("computed indices into a symbolic shape")
    if dtype in FLOAT_TYPES:
        return lookups.look_up(build, table, indices)
    if isinstance(table, Tensor):
        floats = (
            build.op("dequantize", build.numbers(table)) if dtype in NARROW_CODE_TYPES else table
        )
        if floats.value.dtype != "float32":
            raise UnsupportedError(f"computed indices into computed {dtype} data")
        rows: Tensor = lookups.look_up(build, restated(floats, "float32"), indices)
    elif dtype in INDEX_TYPES:
        return _wide_rows(build, table, indices)
    elif dtype in ("bool", "int8", "uint8"):
        rows = _byte_rows(build, table.astype(np.uint8) if dtype == "bool" else table, indices)
    else:
        raise UnsupportedError(f"computed indices into {dtype} data")
    if dtype in NARROW_CODE_TYPES:
        return build.op("quantize", rows, quantization=Quantization(dtype, [1.0], [0], None))
    return restated(rows, dtype)


def _byte_rows(build: Builder, table: NDArray[Any], indices: Tensor) -> Tensor:
    """Returns floats. The bytes are held as fused rows of scale 1, which nothing rounds again."""
    least = np.iinfo(table.dtype).min
    trailer = np.array([[1, least]], "<f4").view(np.uint8).repeat(len(table), axis=0)
    fused = np.hstack([(table.astype(np.int16) - least).astype(np.uint8), trailer])
    bags = build.reshape(build.indices(indices), [*indices.shape, 1])
    return build.op(
        "gather_reduce", build.constant(fused), bags, element="float32", bits=8, wraps=True
    )


def _wide_rows(build: Builder, table: NDArray[Any], indices: Tensor) -> Tensor:
    """Looks up the integers byte by byte, as far as they differ."""
    dtype, least = table.dtype.name, table.min()
    excess = (table - least).astype(f"u{dtype}")
    result = build.constant(np.asarray(least))
    for place in range(max(math.ceil(int(excess.max()).bit_length() / 8), 1)):
        digits = _byte_rows(build, (excess >> 8 * place).astype(np.uint8), indices)
        unit = build.constant(np.array(256**place, dtype))
        term = build.op("integer", build.op("cast", digits, element=dtype), unit, kind="mul")
        result = build.op("integer", term, result, kind="add")
    return result
