"""Symbolic dimensions that inputs share."""

from collections import defaultdict
from collections.abc import Sequence

from qkit._importing.extents import Extent, Symbol


class Namesakes:
    """Gives one symbol to the dimensions that have one name.

    Some exporters call every dimension "?" or "None". So beyond the batch, a name is trusted only
    if it is a proper one, and its input has it once.
    """

    def __init__(self) -> None:
        self._symbols: defaultdict[str, Symbol] = defaultdict(Symbol)

    def shape(self, sizes: Sequence[int | None], names: Sequence[str]) -> tuple[Extent, ...]:
        def extent(axis: int, name: str) -> Symbol:
            is_proper = name.isidentifier() and name != "None" and names.count(name) == 1
            return self._symbols[name] if is_proper or (name and axis == 0) else Symbol()

        return tuple(size or extent(axis, names[axis]) for axis, size in enumerate(sizes))
