"""Keeping samples apart, when the user gives a model another batch size than its file's.

An exporter folds a fixed batch into constants, such as the 1 of a reshape to `[1, C, -1]`. That
shape also fits any other batch, and would deal its samples out over the channels. So the batch's
axis is followed through the graph, and such constants grow with it.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from qkit._importing.extents import Extent, Symbol, product, quotient
from qkit._importing.operands import Operand, Tensor, UnsupportedError


class _Place(NamedTuple):
    tensor: Tensor  # Kept, so that no other value gets its id.
    axis: int  # The batch is the outermost part of it.
    batch: Extent
    stated: int


class FreedBatch:
    def __init__(self) -> None:
        self._places: dict[int, _Place] = {}
        self.shapes_are_read = False  # Until they are, every size in the graph is the file's.

    def note_input(self, port: Tensor, stated: Sequence[int | None]) -> None:
        """`stated` is its shape in the file."""
        if stated and stated[0] and port.shape[0] != stated[0]:
            self._places[id(port.value)] = _Place(port, 0, port.shape[0], stated[0])

    def follow(
        self, op: str, operands: Sequence[Tensor], attributes: Mapping[str, Any], result: Tensor
    ) -> None:
        if op in ("iota", "sparse_lengths_reduce"):
            return
        for operand in operands:
            if (place := self._find(operand)) is None:
                continue
            if "axis" in attributes:
                self.check_unused(operand, attributes["axis"])
            if op == "transpose":
                axis = attributes["permutation"].index(place.axis)
            elif op == "reshape":
                axis = _axis_after_reshape(operand.shape, place, result.shape)
            else:
                axis = place.axis + result.ndim - operand.ndim
            if axis is not None and axis >= 0:
                self._places[id(result.value)] = place._replace(tensor=result, axis=axis)

    def check_unused(self, x: Operand, axis: int) -> None:
        """Refuses work along the batch. A model of one sample cannot have meant to mix them."""
        place = self._find(x)
        if place and place.axis == axis and place.stated == 1:
            raise _mixing()

    def size(self, x: Operand, axis: int, size: Extent) -> Extent:
        """Returns the batch for the file's size of it, and any other size as it is."""
        place = self._find(x)
        is_batch = place and (place.axis, place.batch, place.stated) == (axis, x.shape[axis], size)
        return x.shape[axis] if is_batch else size

    def reshape_sizes(self, x: Operand, sizes: Sequence[Extent]) -> list[Extent]:
        """Returns `sizes` with the batch where the file's was. A 0 copies, and a -1 stays."""
        place = self._find(x)
        result = [x.shape[axis] if size == 0 else size for axis, size in enumerate(sizes)]
        if place is None or 0 in sizes[place.axis :][:1] or self._has_batch(x, place, result):
            return result
        starts = _starts(x.shape, place.axis, result)
        if not starts and not self.shapes_are_read and place.stated == 1:
            raise _mixing()
        for axis in starts[:1]:
            if isinstance(size := sizes[axis], int) and size > 0 and size % place.stated == 0:
                result[axis] = product([place.batch, size // place.stated])
        return result

    def _has_batch(self, x: Operand, place: _Place, sizes: Sequence[Extent]) -> bool:
        if isinstance(place.batch, Symbol):
            held = place.batch, x.shape[place.axis]
            return any(quotient(size, each) is not None for size in sizes for each in held)
        # A number that came from a shape looks like one of the file's.
        there = [sizes[axis] for axis in _starts(x.shape, place.axis, sizes)]
        is_whole = any(quotient(size, place.batch) is not None for size in there[:1])
        return self.shapes_are_read and (is_whole or place.batch in there)

    def _find(self, x: Operand) -> _Place | None:
        return self._places.get(id(x.value)) if isinstance(x, Tensor) else None


def _starts(source: Sequence[Extent], axis: int, target: Sequence[Extent]) -> list[int]:
    """Returns the axes of a reshape's result that start where `axis` of its input does."""
    outer = product(source[:axis])
    return [each for each in range(len(target)) if product(target[:each]) == outer]


def _axis_after_reshape(
    source: Sequence[Extent], place: _Place, target: Sequence[Extent]
) -> int | None:
    starts = _starts(source, place.axis, target)
    return next((axis for axis in starts if target[axis] != 1 or place.batch == 1), None)


def _mixing() -> UnsupportedError:
    return UnsupportedError("a batch other than the file's 1, whose samples it would mix")
