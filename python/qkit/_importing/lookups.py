"""Looking up a table's rows, and pooling them.

A lookup is built at once, and remembers its operands. Pooling it builds a second op from those,
which leaves the first without a use.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeGuard

from qkit._importing import idioms
from qkit._importing.builder import Builder, Origin
from qkit._importing.extents import Extent, Symbol
from qkit._importing.operands import Operand, Tensor, dtype_of


@dataclass(frozen=True, kw_only=True)
class Rows(Tensor):
    """`table[indices] * weights[..., None]`"""

    table: Tensor
    indices: Tensor
    weights: Tensor | None
    origin: Origin


def look_up(build: Builder, source: Operand, positions: Operand) -> Rows:
    table, indices = build.table(source), build.indices(positions)
    rows = reduce_rows(build, table, build.reshape(indices, [*indices.shape, 1]), None, "sum")
    return Rows(
        rows.value,
        rows.shape,
        rows.is_constant,
        stated_dtype=None if dtype_of(table) == "float32" else dtype_of(table),
        table=table,
        indices=indices,
        weights=None,
        origin=build.origin,
    )


def multiply(build: Builder, a: Tensor, b: Tensor) -> Tensor:
    """Remembers a factor that has one weight for each looked-up row."""
    result = build.op("mul", a, b)
    for rows, factor in [(a, b), (b, a)]:
        is_per_row = may_be_equal(factor.shape, (*rows.shape[:-1], 1))
        if isinstance(rows, Rows) and rows.weights is None and is_per_row:
            return dataclasses.replace(
                rows, value=result.value, is_constant=result.is_constant, weights=factor
            )
    return result


def can_pool(x: Operand, axes: list[int], pooling: str) -> TypeGuard[Rows]:
    if not isinstance(x, Rows) or len(axes) != 1 or axes[0] == x.ndim - 1:
        return False
    # A weighted mean is a sum, divided by a length that must be known.
    return pooling == "sum" or x.weights is None or isinstance(x.shape[axes[0]], int)


def pool(build: Builder, rows: Rows, axis: int, pooling: str, keeps_axis: bool) -> Tensor:
    length = rows.shape[axis]
    factor = 1.0
    if pooling == "mean" and rows.weights is not None and isinstance(length, int):
        pooling, factor = "sum", 1 / length

    # The step is named for the lookup: that is what has a table to exclude, and an index to blame.
    build.set_origin(rows.origin._replace(tensor=build.origin.tensor))
    indices, weights = _with_axis_last(build, rows.indices, axis), rows.weights
    if weights is not None:
        weights = _with_axis_last(build, build.reshape(weights, weights.shape[:-1]), axis)
    result = idioms.scale(build, reduce_rows(build, rows.table, indices, weights, pooling), factor)
    if keeps_axis:
        result = build.reshape(result, [*result.shape[:axis], 1, *result.shape[axis:]])
    return dataclasses.replace(result, stated_dtype=rows.stated_dtype)


def reduce_rows(
    build: Builder, table: Tensor, indices: Tensor, weights: Tensor | None, pooling: str
) -> Tensor:
    """The last axis of the indices holds a bag. A negative index counts from the end."""
    operands = [table, indices] if weights is None else [table, indices, weights]
    return build.op("gather_reduce", *operands, element="float32", pooling=pooling, wraps=True)


def may_be_equal(first: Sequence[Extent], second: Sequence[Extent]) -> bool:
    """Leaves it to the run to check that two symbolic sizes agree."""
    return len(first) == len(second) and all(
        a == b or (isinstance(a, Symbol) and isinstance(b, Symbol))
        for a, b in zip(first, second, strict=True)
    )


def _with_axis_last(build: Builder, tensor: Tensor, axis: int) -> Tensor:
    if axis == tensor.ndim - 1:
        return tensor
    others = [other for other in range(tensor.ndim) if other != axis]
    return build.op("transpose", tensor, permutation=[*others, axis])
