"""Normalization, rotation and attention, as standard ops on floats."""

from functools import reduce

import numpy as np

from qkit._export import axes, orders
from qkit._export.pointwise import aligned
from qkit._export.tensors import Tensors, Value, label
from qkit._native import GraphNode

_OPSET_OF_LAYER_NORMALIZATION = 17
_HEADS_FIRST = (0, 2, 1, 3)


def _floats(tensors: Tensors, node: GraphNode, role: str, values: object) -> str:
    return tensors.writer.constant(f"{label(node)}_{role}", np.array(values, np.float32))


def normalize(tensors: Tensors, node: GraphNode) -> Value:
    (x,), order = aligned(tensors, node)
    axis, epsilon = order.index(node.attributes["axis"]), node.attributes["epsilon"]
    width, centres = node.shape[order[axis]], "centres" in node.attributes
    if centres and width and axis == len(order) - 1:
        tensors.writer.require_opset(_OPSET_OF_LAYER_NORMALIZATION)
        inputs = [x, _floats(tensors, node, "gains", np.ones(width))]
        return Value(tensors.emit(node, "LayerNormalization", inputs, epsilon=epsilon), order)

    def mean(source: str) -> str:
        return axes.emit_reduction(tensors, node, "mean", source, axis, keepdims=1)

    if centres:
        x = tensors.formula(node, "centred", "Sub", x, mean(x))
    variance = mean(tensors.formula(node, "squares", "Mul", x, x))
    variance = tensors.formula(
        node, "variance", "Add", variance, _floats(tensors, node, "epsilon", epsilon)
    )
    deviation = tensors.formula(node, "deviation", "Sqrt", variance)
    return Value(tensors.emit(node, "Div", [x, deviation]), order)


def hadamard(tensors: Tensors, node: GraphNode) -> Value:
    order, block = orders.plain(len(node.shape)), node.attributes["block"]
    x = tensors.floats(tensors.operands(node)[0], order)
    matrix = reduce(np.kron, [np.array([[1, 1], [1, -1]])] * (block.bit_length() - 1))
    rows = tensors.formula(
        node, "blocks", "Reshape", x, tensors.integers(node, "shape", [-1, block])
    )
    rows = tensors.formula(node, "mixed", "MatMul", rows, _floats(tensors, node, "matrix", matrix))
    shape = tensors.formula(node, "shape", "Shape", x)
    return Value(tensors.emit(node, "Reshape", [rows, shape]), order)


def attention(tensors: Tensors, node: GraphNode) -> Value:
    """No standard op rounds each head of each token, so the products are of floats."""

    def op(op_type: str, *operands: str | int) -> str:
        return tensors.formula(node, op_type.lower(), op_type, *operands)

    def plain(operand: GraphNode) -> str:
        return tensors.floats(operand, orders.plain(len(operand.shape)))

    operands = tensors.operands(node)
    scores = op("MatMul", _heads(tensors, node, 0), _heads(tensors, node, 1, (0, 2, 3, 1)))
    scores = op("Mul", scores, _floats(tensors, node, "scale", node.attributes["scale"]))
    for operand in operands[3:]:
        if operand.dtype == "float32":
            scores = op("Add", scores, plain(operand))
        else:
            keys = op("Range", 0, tensors.scalar(node, tensors.size_of(operands[1], 1)), 1)
            hidden = _floats(tensors, node, "hidden", -np.inf)
            scores = op("Where", op("Less", keys, plain(operand)), scores, hidden)
    shares = tensors.writer.op("Softmax", [scores], f"{label(node)}_shares", axis=3)
    if "zeroes_nans" in node.attributes or ("rounds" in node.attributes and operands[3:]):
        shares = op("Where", op("IsNaN", shares), _floats(tensors, node, "zero", 0), shares)
    return Value(tensors.emit(node, "MatMul", [shares, _heads(tensors, node, 2)]), _HEADS_FIRST)


def _heads(tensors: Tensors, node: GraphNode, role: int, order: orders.Order = _HEADS_FIRST) -> str:
    """Returns one of the first three operands, with a head for each of the result's."""
    operand, wanted = tensors.operands(node)[role], node.shape[2] or 0
    first, count = node.attributes.get("heads", [0, operand.shape[2]] * 3)[2 * role : 2 * role + 2]
    heads = tensors.floats(operand, order)
    if count == wanted == operand.shape[2]:
        return heads
    indices = tensors.integers(node, "heads", [first + i * count // wanted for i in range(wanted)])
    return tensors.writer.op("Gather", [heads, indices], f"{label(node)}_repeated", axis=1)
