"""Looking up a table's rows."""

from collections.abc import Sequence

from qkit._importing.builder import Builder
from qkit._importing.extents import Extent, Symbol
from qkit._importing.operands import Operand, Tensor, dtype_of, restated


def look_up(build: Builder, source: Operand, positions: Operand) -> Tensor:
    table, indices = build.table(source), build.indices(positions)
    rows = reduce_rows(build, table, build.reshape(indices, [*indices.shape, 1]), None, "sum")
    return restated(rows, dtype_of(table))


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
