"""Sizes that are known only at run time, and the tensors that are made of them."""

from qkit._export import orders
from qkit._export.tensors import Size, Tensors, Value
from qkit._native import GraphNode


def dim(tensors: Tensors, node: GraphNode) -> Value:
    size = tensors.size_of(tensors.operands(node)[0], node.attributes["axis"])
    return Value(tensors.vector(node, "size", [size]), (0,))


def arithmetic(tensors: Tensors, node: GraphNode) -> Value:
    def op(op_type: str, *operands: Size) -> str:
        return tensors.formula(node, op_type.lower(), op_type, *operands)

    kind, (first, *others) = node.attributes["kind"], tensors.sizes(node)
    result = tensors.vector(node, "first", [first])
    for other, source in zip(others, tensors.size_operands(node)[1:], strict=True):
        if kind == "broadcast":
            result = op("Where", op("Equal", result, 1), other, result)
        elif kind == "div":
            # A runtime may trap on a divisor of 0, and its Div rounds towards zero.
            if isinstance(other, int):
                divisor: Size = other or 1
            elif _may_be_negative(tensors, source):
                divisor = op("Where", op("Equal", other, 0), 1, other)
            else:
                divisor = op("Max", other, 1)
            if _may_be_negative(tensors, node):
                result = op("Sub", result, op("Mod", result, divisor))
            result = op("Div", result, divisor)
        else:
            result = op(kind.capitalize(), result, other)
    return Value(result, (0,))


def _may_be_negative(tensors: Tensors, size: GraphNode | int) -> bool:
    """Tells whether a negative number enters into a size."""
    pending, seen = [size], set()
    while pending:
        operand = pending.pop()
        if isinstance(operand, int):
            if operand < 0:
                return True
        elif operand not in seen:
            seen.add(operand)
            pending += tensors.size_operands(operand)
    return False


def from_sizes(tensors: Tensors, node: GraphNode) -> Value:
    return Value(tensors.vector(node, "sizes", tensors.sizes(node)), (0,))


def iota(tensors: Tensors, node: GraphNode) -> Value:
    bounds = [tensors.scalar(node, bound) for bound in (0, *tensors.sizes(node), 1)]
    return Value(tensors.emit(node, "Range", bounds), (0,))


def broadcast(tensors: Tensors, node: GraphNode) -> Value:
    (source,), rank, sizes = tensors.operands(node), len(node.shape), tensors.sizes(node)
    own = (
        tensors.value(source).order
        if len(source.shape) == rank
        else orders.plain(len(source.shape))
    )
    order = own if len(own) == rank else orders.plain(rank)
    sizes = [1] * (rank - len(sizes)) + sizes
    inputs = [tensors.floats(source, own), tensors.vector(node, "shape", [sizes[i] for i in order])]
    return tensors.quantize(
        tensors.emit(node, "Expand", inputs), order, tensors.exported_params(node)
    )
