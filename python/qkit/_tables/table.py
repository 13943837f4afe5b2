"""The class `qkit.Table`."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from qkit import _native
from qkit._arguments import as_integer, to_array, to_choice, to_flag, wrong
from qkit._dlpack import PER_THREAD_STREAM, is_gpu
from qkit._kernels import kernel
from qkit._native import Error, RowFormat
from qkit._paths import StrPath, to_path
from qkit._tables import files, graphs
from qkit._tables.arrays import check_matrix, table_dtype, to_floats
from qkit._tables.bags import to_lookup
from qkit._tables.graphs import Storage
from qkit._tables.packing import ROW_BITS, Packer

Mode: TypeAlias = Literal["sum", "mean"]
_WIDTH_LIMIT = 2**63


class Table:
    """An embedding table whose rows each have a scale and a bias, in the bytes of PyTorch.

    The constructor copies `packed`, a [rows, bytes] array of uint8. `width` is needed only if the
    codes of a row do not fill their last byte. Several threads may use a table at once, and
    neither `target` nor `threads` changes a bit of any result.
    """

    _rows_on_gpu: _native.DeviceTensor | None = None

    def __init__(self, packed: ArrayLike, bits: int, width: int | None = None) -> None:
        packed = to_array("packed", packed)
        if packed.dtype != np.uint8:
            raise Error(f"packed must hold uint8, not {packed.dtype.name}: see Table.quantize")
        check_matrix("packed", packed.shape)
        if width is not None and not 0 < (as_integer(width) or 0) < _WIDTH_LIMIT:
            raise wrong("width", "a positive integer, or None", width)
        bits = to_choice("bits", bits, ROW_BITS)
        self._storage = _fused(RowFormat.of_bytes(bits, packed.shape[1], as_integer(width)))
        self._rows = _copy_to_huge_pages(packed)

    @staticmethod
    def quantize(
        floats: ArrayLike,
        bits: int = 8,
        *,
        search: bool = False,
        target: str = "cpu",
        threads: int | None = None,
    ) -> "Table":
        """Packs a [rows, width] array in 8, 4 or 2 bits.

        With `search`, a row of 4 or 2 bits gets a range with less squared error than its whole
        one, where there is any. The format is the same, but the bytes are no longer PyTorch's.
        """
        packer = Packer("floats", to_array("floats", floats), bits, search, target, threads)
        return _adopt(_fused(packer.format), packer.whole())

    @staticmethod
    def plain(floats: ArrayLike) -> "Table":
        """Copies a [rows, width] array into a table that stays in float32 or float16."""
        floats = to_array("floats", floats)
        dtype = table_dtype("floats", floats.shape, floats.dtype)
        width = floats.shape[1]
        rows = _copy_to_huge_pages(to_floats("floats", floats, dtype))
        return _adopt(Storage(dtype.name, width, 8 * dtype.itemsize, width), rows)

    @staticmethod
    def load(path: StrPath, *, mmap: bool = True, verify: bool = True) -> "Table":
        """Opens a .qtable file. Without `verify`, the checksum of its rows is not tested."""
        row_format, rows = _native.load_table(
            os.fsencode(to_path(path)), to_flag("mmap", mmap), to_flag("verify", verify)
        )
        return _adopt(_fused(row_format), rows)

    def save(self, path: StrPath) -> None:
        """Writes a .qtable file. If that fails, whatever was at `path` stays as it was."""
        path = to_path(path)
        if not self._storage.is_fused:
            raise Error(f"cannot save {path}: a table file holds quantized rows, not floats")
        files.write(path, RowFormat(self.bits, self._storage.width), [self._rows])

    @property
    def packed(self) -> NDArray[np.uint8]:
        """The table's own memory, as [rows, bytes].

        Asking for it drops the GPU's copy of the rows, since the caller may change them.
        """
        self._rows_on_gpu = None
        return self._rows.view(np.uint8)

    @property
    def bits(self) -> int:
        """Of an element: 8, 4 or 2, or else 32 or 16 in a plain table."""
        return self._storage.bits

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and the width of the floats that the table stands for."""
        return len(self._rows), self._storage.width

    @property
    def nbytes(self) -> int:
        """The size of `packed`."""
        return self._rows.nbytes

    def dequantize(
        self, dtype: DTypeLike = "float32", *, target: str = "cpu", threads: int | None = None
    ) -> NDArray[Any]:
        """Returns the floats that the table stands for, as float32 or float16."""
        name = _to_float_name(dtype)
        if not self._storage.is_fused:
            return self._rows.astype(name)
        session = kernel(graphs.dequantize, target, threads, self._storage, name)
        if is_gpu(target):
            return _run_on_gpu(session, [self._rows], {0: self})
        return session.run([self._rows])[0]

    def reduce(
        self,
        indices: ArrayLike,
        lengths: ArrayLike | None = None,
        *,
        offsets: ArrayLike | None = None,
        include_last_offset: bool = False,
        weights: ArrayLike | None = None,
        mode: Mode = "sum",
        target: str = "cpu",
        threads: int | None = None,
    ) -> NDArray[np.float32]:
        """Returns the sum or the mean of each bag of rows, as [bags, width].

        Args:
            indices: The rows of all bags, in one list. Without lengths or offsets, a
                [bags, length] array.
            lengths: How many indices each bag takes.
            offsets: Where each bag starts.
            include_last_offset: `offsets` has one more entry, the end of the last bag.
            weights: A factor for each index of a sum.
        """
        lookup, operands = to_lookup(
            self._storage, self._rows, indices, lengths, offsets, include_last_offset, weights
        )
        session = kernel(graphs.reduce, target, threads, mode, lookup)
        if is_gpu(target):
            return _run_on_gpu(session, operands, {0: self})
        return session.run(operands)[0]

    @staticmethod
    def reduce_many(
        tables: Iterable["Table"],
        indices: Iterable[ArrayLike],
        lengths: Iterable[ArrayLike | None] | None = None,
        *,
        offsets: Iterable[ArrayLike | None] | None = None,
        include_last_offset: bool = False,
        weights: Iterable[ArrayLike | None] | None = None,
        mode: Mode = "sum",
        target: str = "cpu",
        threads: int | None = None,
    ) -> NDArray[np.float32]:
        """Returns the results of `reduce` side by side, as [bags, sum of widths], from one call.

        `indices`, `lengths`, `offsets` and `weights` have an entry for each table. Every table
        gets the same number of bags.
        """
        if not np.iterable(tables) or not (tables := list(tables)):
            raise wrong("tables", "a list of at least one qkit.Table", tables)
        named = {"indices": indices, "lengths": lengths, "offsets": offsets, "weights": weights}
        entries = [_one_each(name, values, len(tables)) for name, values in named.items()]

        lookups, bag_counts, owners = [], [], {}
        inputs: list[NDArray[Any]] = []
        for position, entry in enumerate(zip(tables, *entries, strict=True)):
            table, ids, sizes, starts, factors = entry
            if not isinstance(table, Table):
                raise Error(f"table {position} must be a qkit.Table, not {type(table).__name__}")
            try:
                lookup, operands = to_lookup(
                    table._storage, table._rows, ids, sizes, starts, include_last_offset, factors
                )
            except Error as error:
                raise Error(f"table {position}: {error}") from error.__cause__
            bag_counts.append(operands[2].size - bool(include_last_offset))
            if bag_counts[-1] != bag_counts[0]:
                raise Error(
                    f"every table must get the same number of bags, but table 0 gets "
                    f"{bag_counts[0]} and table {position} gets {bag_counts[-1]}"
                )
            lookups.append(lookup)
            owners[len(inputs)] = table
            inputs += operands
        session = kernel(graphs.reduce_many, target, threads, mode, *lookups)
        return _run_on_gpu(session, inputs, owners) if is_gpu(target) else session.run(inputs)[0]

    def __len__(self) -> int:
        return len(self._rows)

    def __reduce__(self) -> tuple[Callable[[NDArray[Any]], "Table"], tuple[NDArray[Any]]]:
        storage = self._storage
        restore = partial(Table, **storage.attributes) if storage.is_fused else Table.plain
        return restore, (self._rows,)

    def __repr__(self) -> str:
        return f"<qkit.Table of {describe(self)}>"


def describe(table: Table) -> str:
    rows, width = table.shape
    element = f"{table.bits} bits" if table._storage.is_fused else table._storage.dtype
    return f"{rows:,} x {width:,} in {element}, {table.nbytes:,} bytes"


def _fused(row_format: RowFormat) -> Storage:
    return Storage("uint8", row_format.row_bytes, row_format.bits, row_format.width)


def _adopt(storage: Storage, rows: NDArray[Any]) -> Table:
    """Makes a table without the constructor's copy."""
    table = Table.__new__(Table)
    table._storage, table._rows = storage, rows
    return table


def _run_on_gpu(
    session: _native.Session, inputs: list[Any], tables: dict[int, Table]
) -> NDArray[Any]:
    """Puts the GPU's copy of each table, which its first use makes, at its position in `inputs`."""
    for position, table in tables.items():
        rows = table._rows_on_gpu
        if rows is None:
            rows = table._rows_on_gpu = _native.DeviceTensor(table._rows)
        inputs[position] = rows.lend(None).__dlpack__()
    return session.run_on_stream(inputs, PER_THREAD_STREAM, None)[0]


def _copy_to_huge_pages(array: NDArray[Any]) -> NDArray[Any]:
    copy = _native.allocate(array.dtype.name, array.shape)
    copy[...] = array
    return copy


def _to_float_name(dtype: DTypeLike) -> str:
    with suppress(TypeError, ValueError):
        if (name := np.dtype(dtype).name) in ("float32", "float16"):
            return name
    raise wrong("dtype", "float32 or float16", dtype)


def _one_each(name: str, values: Iterable[Any] | None, count: int) -> list[Any]:
    if values is None:
        return [None] * count
    if not np.iterable(values):
        raise wrong(name, "a list with an entry for each table", values)
    entries = list(values)
    if len(entries) != count:
        raise Error(f"{name} must have an entry for each of {count} tables, but has {len(entries)}")
    return entries
