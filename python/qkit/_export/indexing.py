"""Ops whose indices are data."""

import numpy as np

from qkit._export import orders
from qkit._export.pointwise import aligned
from qkit._export.tensors import Tensors, Value, label
from qkit._native import GraphNode

_OPSETS_OF_REDUCTIONS = {"add": 16, "mul": 16, "min": 18, "max": 18}


def gather(tensors: Tensors, node: GraphNode) -> Value:
    (source, indices), order = aligned(tensors, node)
    axis, shape = order.index(node.attributes["axis"]), tensors.operands(node)[1].shape
    if all(shape[each] == 1 for each in order if each != order[axis]):
        flat = [indices, tensors.integers(node, "flat", [-1])]
        inputs = [source, tensors.formula(node, "indices", "Reshape", *flat)]
        result = tensors.emit(node, "Gather", inputs, axis=axis)
    else:
        is_axis = tensors.writer.constant(f"{label(node)}_axis", np.arange(len(order)) == axis)

        def expand(tensor: str, other: str) -> str:
            sizes = tensors.formula(node, "sizes", "Shape", other)
            sizes = tensors.formula(node, "sizes", "Where", is_axis, 1, sizes)
            return tensors.formula(node, "expanded", "Expand", tensor, sizes)

        inputs = [expand(source, indices), expand(indices, source)]
        result = tensors.emit(node, "GatherElements", inputs, axis=axis)
    return tensors.quantize(result, order, tensors.exported_params(node))


def scatter(tensors: Tensors, node: GraphNode) -> Value:
    source, indices, updates = (
        tensors.floats(operand, orders.plain(len(operand.shape)))
        for operand in tensors.operands(node)
    )
    indices = tensors.writer.cast(indices, "int64", f"{label(node)}_indices")
    column = tensors.formula(
        node, "rows", "Unsqueeze", indices, tensors.integers(node, "axes", [1])
    )
    attributes = {}
    if (reduction := node.attributes.get("reduction")) in _OPSETS_OF_REDUCTIONS:
        tensors.writer.require_opset(_OPSETS_OF_REDUCTIONS[reduction])
        attributes["reduction"] = reduction
    result = tensors.emit(node, "ScatterND", [source, column, updates], **attributes)
    return tensors.quantize(result, (0, 1), tensors.exported_params(node))
