"""Embedding tables, outside any model."""

from qkit._tables.files import SUFFIX, convert
from qkit._tables.packing import ROW_BITS
from qkit._tables.table import Table, describe

__all__ = ["ROW_BITS", "SUFFIX", "Table", "convert", "describe"]
