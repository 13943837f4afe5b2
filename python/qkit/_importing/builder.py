"""The graph being built, and the tensors that come from no other."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qkit._importing.batches import FreedBatch
from qkit._importing.dims import Dim
from qkit._importing.limits import MOST_TURNS
from qkit._importing.tensor import Tensor
from qkit._native import Block, GraphBuilder, Value


class Builder:
    def __init__(self) -> None:
        self.graph = GraphBuilder()
        self.batch = FreedBatch()
        self.has_rounded_float64 = False
        self.is_in_body = False  # Of a branch or a loop that a run decides.
        self.pools_bags = False  # Whether that loop is to become one op.
        self.reads_sizes = False  # Whether a size may be a computed value.
        self.unrolled_turns = 0
        self.packed: dict[object, Tensor] = {}  # Constants of packed weights, by their contents.

    def input(
        self, name: str, dtype: str, shape: Sequence[int | str | None], stated: Sequence[object]
    ) -> Tensor:
        """A string in `shape` names a symbolic size. `stated` is the shape in the file."""
        sizes = [size if isinstance(size, int) else None for size in shape]
        names = [size if isinstance(size, str) else "" for size in shape]
        if not stated or not isinstance(stated[0], int) or stated[0] == shape[0]:
            self.batch.kept.update(shape[:1])
            return Tensor(self, self.graph.input(name, dtype, sizes, names), dtype)
        value = self.graph.input(name, dtype, [None, *sizes[1:]], names)
        if sizes[0] is not None:
            self.graph.fix_batch(value, sizes[0])
        self.batch.stated.append((value.shape[0], stated[0]))
        return Tensor(self, value, dtype)

    def constant(self, values: ArrayLike, dtype: Any = None) -> Tensor:
        with np.errstate(over="ignore"):
            array = np.asarray(values, dtype)
        return Tensor(self, array, array.dtype.name)

    @contextmanager
    def body(
        self, carried: Sequence[Tensor] = (), pools_bags: bool = False
    ) -> Iterator[tuple[Block, list[Tensor]]]:
        """Collects the ops of a loop or of a branch in one, and gives its arguments."""
        block = self.graph.begin_body([x.value for x in carried], pools_bags)
        before = self.is_in_body, self.pools_bags, self.reads_sizes
        self.is_in_body, self.pools_bags, self.reads_sizes = True, pools_bags, not pools_bags
        try:
            yield block, self.tensors(block.arguments, carried)
        finally:
            self.is_in_body, self.pools_bags, self.reads_sizes = before
            self.graph.end_body()

    @contextmanager
    def reading_sizes(self) -> Iterator[None]:
        before, self.reads_sizes = self.reads_sizes, True
        try:
            yield
        finally:
            self.reads_sizes = before

    def may_unroll(self, before: int) -> bool:
        """Counts a turn of a loop that began when `unrolled_turns` was `before`. Those of the
        loops inside it count too."""
        self.unrolled_turns += 1
        return self.unrolled_turns - before <= MOST_TURNS

    def positions(self, x: Tensor) -> Tensor:
        """Returns those of the true elements of a list, or those below a number."""
        if self.pools_bags:
            raise x.unknown("sizes")
        return Tensor(self, self.graph.positions(x.value), "int64")

    def tensors(self, values: Sequence[Value], likes: Sequence[Tensor]) -> list[Tensor]:
        return [Tensor(self, value, x.dtype) for value, x in zip(values, likes, strict=True)]

    def iota(self, size: Dim) -> Tensor:
        return Tensor(self, self.graph.op("iota", [], {}, None, [size]), "int64")

    def from_sizes(self, sizes: Sequence[Dim]) -> Tensor:
        return Tensor(self, self.graph.op("from_sizes", [], {}, None, sizes), "int64")
