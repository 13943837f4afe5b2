"""The small models that do a table's work. Each function here is a `build` for `kernel`."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from qkit._arguments import to_choice
from qkit._native import Error, GraphBuilder, Value


class Storage(NamedTuple):
    """How an array holds a table. Plain floats are their own codes."""

    dtype: str
    columns: int
    bits: int
    width: int

    @property
    def is_fused(self) -> bool:
        return self.dtype == "uint8"

    @property
    def attributes(self) -> dict[str, Any]:
        return {"bits": self.bits, "width": self.width} if self.is_fused else {}


# The table, the types of indices and of segments, the split, and whether there are weights.
# A named tuple would take a tenth of a short call to make.
Lookup: TypeAlias = tuple[Storage, np.dtype[Any], np.dtype[Any], str, bool]


def quantize(graph: GraphBuilder, dtype: str, width: int, bits: int) -> Value:
    graph.set_origin("table", "", "rows")
    floats = _input(graph, "floats", dtype, width)
    return graph.op("rowwise_quantize", [floats], {"bits": bits}, "uint8")


def dequantize(graph: GraphBuilder, storage: Storage, dtype: str) -> Value:
    graph.set_origin("table", "", "floats")
    table = _input(graph, "table", storage.dtype, storage.columns)
    return graph.op("rowwise_dequantize", [table], storage.attributes, dtype)


def reduce(graph: GraphBuilder, mode: str, lookup: Lookup) -> Value:
    return _reduce(graph, mode, lookup, "table", "")


def reduce_many(graph: GraphBuilder, mode: str, *lookups: Lookup) -> Value:
    parts = [
        _reduce(graph, mode, lookup, f"table {position}", f"[{position}]")
        for position, lookup in enumerate(lookups)
    ]
    graph.set_origin("tables", "", "joined")
    return graph.op("concat", parts, {"axis": 1}, None)


def _reduce(graph: GraphBuilder, mode: str, lookup: Lookup, origin: str, subscript: str) -> Value:
    storage, index_type, segment_type, split, is_weighted = lookup
    mode = to_choice("mode", mode, ("sum", "mean"))
    if is_weighted and mode == "mean":
        raise Error("weights go with mode='sum': there is no weighted mean")

    graph.set_origin(origin, "", f"bags{subscript}")
    segments = "lengths" if split == "lengths" else "offsets"
    operands = [
        _input(graph, f"table{subscript}", storage.dtype, storage.columns),
        _input(graph, f"indices{subscript}", index_type.name),
        _input(graph, f"{segments}{subscript}", segment_type.name),
    ]
    if is_weighted:
        operands.append(_input(graph, f"weights{subscript}", "float32"))
    attributes = {**storage.attributes, "pooling": mode, "split": split}
    return graph.op("sparse_lengths_reduce", operands, attributes, "float32")


def _input(graph: GraphBuilder, name: str, dtype: str, *row_shape: int) -> Value:
    shape = [None, *row_shape]
    return graph.input(name, dtype, shape, [""] * len(shape), is_plain=True)
