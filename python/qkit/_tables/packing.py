"""Quantizing a table's rows, all at once or a piece at a time."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from qkit import _native
from qkit._arguments import to_choice, to_flag, to_thread_count
from qkit._array_files import MatrixFile
from qkit._kernels import kernel
from qkit._native import Error
from qkit._progress import Progress
from qkit._tables import graphs
from qkit._tables.arrays import is_dense, table_dtype, to_floats

ROW_BITS = (8, 4, 2)
_PIECE_ELEMENTS = 2**21


class Packer:
    """Quantizes `floats`, which errors call `name`."""

    def __init__(
        self,
        name: str,
        floats: NDArray[Any] | MatrixFile,
        bits: int,
        search: bool,
        target: str = "cpu",
        threads: int | None = None,
    ) -> None:
        bits = to_choice("bits", bits, ROW_BITS)
        self._search = to_flag("search", search)
        if self._search and bits == 8:
            raise Error("the search for ranges is for 4 or 2 bits, but bits is 8")
        self._name, self._floats = name, floats
        self._dtype = table_dtype(name, floats.shape, floats.dtype)
        rows, width = floats.shape
        self.format = _native.RowFormat(bits, width)
        self._kernel = kernel(graphs.quantize, target, threads, self._dtype.name, width, bits)
        self._threads = to_thread_count(threads)
        # The interpreter's errors cannot count from the start of a piece.
        self._piece_rows = max(1, rows if target == "reference" else _PIECE_ELEMENTS // width)

    def whole(self) -> NDArray[Any]:
        floats = self._floats
        # Pieces bound the copy that a conversion makes, and let Ctrl-C stop a search.
        if not (self._search or isinstance(floats, MatrixFile)) and is_dense(floats, self._dtype):
            return self._kernel.run([floats])[0]
        packed = _native.allocate("uint8", [floats.shape[0], self.format.row_bytes])
        with Progress() as progress:
            for first_row, piece in self.pieces(progress):
                packed[first_row : first_row + len(piece)] = piece
        return packed

    def pieces(self, progress: Progress) -> Iterator[tuple[int, NDArray[Any]]]:
        """Yields packed rows, each time with the number of the first."""
        rows = self._floats.shape[0]
        for first_row in range(0, rows, self._piece_rows):
            progress.show("packing rows", first_row, rows)
            piece = self._floats[first_row : first_row + self._piece_rows]
            piece = to_floats(self._name, piece, self._dtype, first_row)
            [packed] = self._kernel.run([piece], first_row)
            if self._search:
                _native.search_ranges(piece, packed, self.format, self._threads)
            yield first_row, packed
