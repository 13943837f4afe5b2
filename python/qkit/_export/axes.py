"""Ops that work along one axis, wherever that now lies."""

from typing import Any

import numpy as np

from qkit._export.orders import Order
from qkit._export.pointwise import aligned, emit_on_any_type
from qkit._export.tensors import Tensors, Value, label
from qkit._native import GraphNode

_OPSET_OF_AXES_AS_INPUTS = 18
_OPSET_OF_WRAP = 19
_REDUCTIONS = {
    "sum": "ReduceSum",
    "mean": "ReduceMean",
    "product": "ReduceProd",
    "max": "ReduceMax",
}


def _along(tensors: Tensors, node: GraphNode) -> tuple[list[str], Order, int]:
    inputs, order = aligned(tensors, node)
    return inputs, order, order.index(node.attributes["axis"])


def _moved(
    tensors: Tensors,
    node: GraphNode,
    op_type: str,
    inputs: list[str],
    order: Order,
    **attributes: Any,
) -> Value:
    """Adds an op that only moves values, between two roundings that runtimes then drop."""
    result = tensors.emit(node, op_type, inputs, **attributes)
    return tensors.quantize(result, order, tensors.exported_params(node))


def softmax(tensors: Tensors, node: GraphNode) -> Value:
    inputs, order, axis = _along(tensors, node)
    return tensors.store(node, tensors.emit(node, "Softmax", inputs, axis=axis), order)


def concat(tensors: Tensors, node: GraphNode) -> Value:
    inputs, order, axis = _along(tensors, node)
    return _moved(tensors, node, "Concat", inputs, order, axis=axis)


def slice_(tensors: Tensors, node: GraphNode) -> Value:
    inputs, order, axis = _along(tensors, node)
    start, end = tensors.sizes(node)
    bounds = {"start": start, "end": end, "axis": axis, "step": node.attributes.get("step", 1)}
    inputs += [tensors.vector(node, role, [bound]) for role, bound in bounds.items()]
    return _moved(tensors, node, "Slice", inputs, order)


def take(tensors: Tensors, node: GraphNode) -> Value:
    return _gather(tensors, node, node.attributes["indices"])


def _gather(tensors: Tensors, node: GraphNode, indices: list[int]) -> Value:
    inputs, order, axis = _along(tensors, node)
    inputs.append(tensors.integers(node, "indices", indices))
    return _moved(tensors, node, "Gather", inputs, order, axis=axis)


def pad(tensors: Tensors, node: GraphNode) -> Value:
    border, pads = node.attributes.get("border", "zero"), tensors.sizes(node)
    size = tensors.operands(node)[0].shape[node.attributes["axis"]]
    # Runtimes do not go around an axis more than once.
    known = [width for width in pads if isinstance(width, int)]
    if border in ("reflect", "wrap") and size is not None and known == pads and max(known) >= size:
        return _gather(tensors, node, np.pad(np.arange(size), known, border).tolist())
    if border == "wrap":
        tensors.writer.require_opset(_OPSET_OF_WRAP)
    inputs, order, axis = _along(tensors, node)
    widths = [width if each == axis else 0 for width in pads for each in range(len(order))]
    inputs.append(tensors.vector(node, "pads", widths))
    value = tensors.value(tensors.operands(node)[0], order)
    params = value.params
    if border == "zero" and params and params.bits == 8 and any(params.zero_points):
        # Between roundings, OpenVINO gets the zero point of the channels after a pad wrong.
        zero = np.array(params.zero_points[0], params.dtype)
        inputs = [value.name, inputs[1], tensors.writer.constant(f"{label(node)}_zero", zero)]
        return Value(tensors.emit(node, "Pad", inputs), order, params)
    mode = "constant" if border == "zero" else border
    result = emit_on_any_type(tensors, node, "Pad", inputs, slice(1), mode=mode)
    return tensors.quantize(result, order, tensors.exported_params(node))


def cumsum(tensors: Tensors, node: GraphNode) -> Value:
    inputs, order, axis = _along(tensors, node)
    inputs.append(tensors.integers(node, "axis", axis))
    flags = {flag: int(flag in node.attributes) for flag in ("exclusive", "reverse")}
    return Value(tensors.emit(node, "CumSum", inputs, **flags), order)


def reduce(tensors: Tensors, node: GraphNode) -> Value:
    inputs, order, axis = _along(tensors, node)
    combiner = node.attributes["combiner"]
    if combiner == "max_abs":
        combiner, inputs = "max", [tensors.formula(node, "magnitudes", "Abs", *inputs)]
    if combiner in _REDUCTIONS:
        return Value(emit_reduction(tensors, node, combiner, inputs[0], axis, keepdims=1), order)
    is_last = int(combiner == "last_argmax")
    return Value(tensors.emit(node, "ArgMax", inputs, axis=axis, select_last_index=is_last), order)


def emit_reduction(
    tensors: Tensors, node: GraphNode, combiner: str, source: str, axis: int, keepdims: int
) -> str:
    if combiner != "sum":
        tensors.writer.require_opset(_OPSET_OF_AXES_AS_INPUTS)
    inputs = [source, tensors.integers(node, "axes", [axis])]
    return tensors.emit(node, _REDUCTIONS[combiner], inputs, keepdims=keepdims)
