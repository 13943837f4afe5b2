"""Keeping samples apart, when the user gives a model another batch size than its file's.

An exporter folds a fixed batch into constants, such as the 1 of a reshape to `[1, C, -1]`. That
shape also fits any other batch, and would deal its samples out over the channels. So such constants
grow with the batch. It is symbolic while the graph is built, which shows the axes that hold it.
"""

from collections.abc import Sequence

from qkit._importing.dims import Dim, product, quotient
from qkit._importing.refusals import UnsupportedError
from qkit._native import Size

_MIXING = "a batch other than the file's 1, whose samples it would mix"


class FreedBatch:
    def __init__(self) -> None:
        self.stated: list[tuple[Dim, int]] = []  # Each such input's batch, and the file's.
        self.kept: set[object] = set()  # The first axes that are as in the file.

    def check_follows(self, size: Dim) -> None:
        """Refuses a first axis that stayed at the file's batch."""
        if size not in self.kept and any(size == stated for _, stated in self.stated):
            raise UnsupportedError(f"a batch other than the file's {size}, which is built into it")

    def check_unused(self, shape: Sequence[Dim], axis: int) -> None:
        """Refuses work along the batch. A model of one sample cannot have meant to mix them."""
        if self._was_one() and self._find(shape) == axis:
            raise UnsupportedError(_MIXING)

    def size(self, shape: Sequence[Dim], axis: int, size: Dim) -> Dim:
        """Returns the batch for the file's size of it, and any other size as it is."""
        is_batch = self._find(shape) == axis and self._in_file(shape[axis]) == size
        return shape[axis] if is_batch else size

    def reshape_sizes(self, shape: Sequence[Dim], sizes: list[Dim]) -> list[Dim]:
        """Returns `sizes` with the batch where the file's was. A -1 stays."""
        source = self._find(shape)
        if source is None or self._find(sizes) is not None:
            return sizes
        batch, outer = shape[source], product(shape[:source])
        axis = next((it for it in range(len(sizes)) if product(sizes[:it]) == outer), None)
        if axis is None and self._was_one():
            raise UnsupportedError(_MIXING)
        if axis is None or sizes[axis] == -1:
            return sizes
        grown = quotient(batch * sizes[axis], self._in_file(batch))
        return sizes if grown is None else [*sizes[:axis], grown, *sizes[axis + 1 :]]

    def _was_one(self) -> bool:
        return any(stated == 1 for _, stated in self.stated)

    def _in_file(self, size: Dim) -> Dim:
        for batch, stated in self.stated:
            size = size.substitute(batch, stated) if isinstance(size, Size) else size
        return size

    def _find(self, shape: Sequence[Dim]) -> int | None:
        return next((axis for axis, size in enumerate(shape) if self._in_file(size) != size), None)
