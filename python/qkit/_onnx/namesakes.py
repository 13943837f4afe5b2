"""Symbolic dimensions that inputs share."""

from collections.abc import Sequence

from qkit._importing.extents import Extent, InputAxis, Namesake, Symbol


class Namesakes:
    """Takes the dimensions that have one name to be equal, and tells where that was relied on.

    Some exporters call every dimension "?" or "None". So beyond the batch, a name is trusted only
    if it is a proper one, and its input has it once.
    """

    def __init__(self) -> None:
        self._names: list[Sequence[str]] = []
        self._relied_on: set[InputAxis] = set()

    def add_input(self, sizes: Sequence[int | None], names: Sequence[str]) -> tuple[Extent, ...]:
        """Returns its shape."""

        def extent(axis: int, name: str) -> Symbol:
            is_proper = name.isidentifier() and name != "None" and names.count(name) == 1
            if is_proper or (name and axis == 0):
                return Namesake(name, frozenset([(position, axis)]), self._relied_on)
            return Symbol()

        position = len(self._names)
        self._names.append(names)
        return tuple(size or extent(axis, names[axis]) for axis, size in enumerate(sizes))

    def axes_to_check(self) -> dict[int, list[int]]:
        """Returns them by input. A name of first axes alone is left out: a run compares those."""
        wanted = {self._names[position][axis] for position, axis in self._relied_on if axis}
        axes: dict[int, list[int]] = {}
        for position, axis in sorted(self._relied_on):
            if self._names[position][axis] in wanted:
                axes.setdefault(position, []).append(axis)
        return axes
