"""Lookups in tables. Fused rows become codes, scales and biases, each with a Gather of its own."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit._export import orders
from qkit._export.axes import emit_reduction
from qkit._export.tensors import Tensors, Value, label, refusal
from qkit._native import GraphNode
from qkit._packed_layout import split_bytes


def gather_reduce(tensors: Tensors, node: GraphNode) -> Value:
    table, indices, *weights = tensors.operands(node)
    order, write = orders.plain(len(indices.shape)), tensors.writer.op
    positions = tensors.floats(indices, order)
    if "bits" in node.attributes:
        rows = _fused_rows(tensors, node, table, positions)
    else:
        rows = write("Gather", [tensors.floats(table, (0, 1)), positions], f"{label(node)}_rows")
        if table.dtype != "float32":
            rows = tensors.writer.cast(rows, "float32", f"{label(node)}_floats")
    for factors in weights:
        inputs = [tensors.floats(factors, order), tensors.integers(node, "axes", [-1])]
        column = write("Unsqueeze", inputs, f"{label(node)}_weights")
        rows = write("Mul", [rows, column], f"{label(node)}_weighted")
    pooling = node.attributes.get("pooling", "sum")
    return Value(emit_reduction(tensors, node, pooling, rows, len(order) - 1, keepdims=0), order)


def _fused_rows(tensors: Tensors, node: GraphNode, table: GraphNode, positions: str) -> str:
    if (fused := table.values()) is None:
        raise refusal(node, "its fused table is not a constant")
    write, name = tensors.writer.op, label(node)
    parts = _split(fused, node.attributes["bits"], node.shape[-1])
    codes, scales, biases = (
        write(
            "Gather",
            [tensors.writer.constant(f"{name}_table_{role}", part), positions],
            f"{name}_{role}",
        )
        for role, part in zip(("codes", "scales", "biases"), parts, strict=True)
    )
    steps = tensors.writer.cast(codes, "float32", f"{name}_steps")
    return write("Add", [write("Mul", [steps, scales], f"{name}_scaled"), biases], f"{name}_rows")


def _split(fused: NDArray[Any], bits: int, width: int | None) -> list[NDArray[Any]]:
    """Returns a byte for each code, a column of scales, and one of biases."""
    real = np.dtype("<f4" if bits == 8 else "<f2")
    packed, trailer = np.hsplit(fused, [fused.shape[1] - 2 * real.itemsize])
    pairs = np.ascontiguousarray(trailer).view(real).astype(np.float32)
    return [split_bytes(packed, bits)[:, :width], pairs[:, :1], pairs[:, 1:]]
