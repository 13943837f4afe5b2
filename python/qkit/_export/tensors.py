"""The ONNX tensors that stand for those of a model.

A transpose only changes the order in which a tensor's axes are said to be. It is carried out when
an op needs another order, so those that the importer added cancel.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from qkit._export import orders
from qkit._export.orders import Order
from qkit._export.quant_params import QuantParams, params_of, symmetric_cover
from qkit._export.writer import Writer
from qkit._native import Error, GraphNode

_OPSET_OF_WORDS = 21

# A number, or the name of a vector with one int64.
Size: TypeAlias = int | str


@dataclass(frozen=True)
class Value:
    name: str
    order: Order
    params: QuantParams | None = None
    unrounded: str | None = None  # The floats that the codes were made of.


def refusal(node: GraphNode, reason: str) -> Error:
    if node.op == "input":
        return Error(f"cannot export the input {node.tensor!r}: {reason}")
    source = f"node {node.node!r} ({node.source_type})" if node.node else f"a qkit.{node.op}"
    return Error(f"cannot export {source}: {reason}")


def label(node: GraphNode) -> str:
    return node.tensor or node.op


class Tensors:
    """With `symmetric`, all codes are int8 with zero point 0, and wider ones become floats."""

    def __init__(
        self, nodes: Sequence[GraphNode], outputs: Sequence[int], writer: Writer, symmetric: bool
    ) -> None:
        self.writer = writer
        self.symmetric = symmetric
        self._nodes = nodes
        self.bound_for_bytes = _bound_for_bytes(nodes, outputs)
        self._readers: dict[GraphNode, list[GraphNode]] = {}
        for node in nodes:
            for position in node.operands:
                self._readers.setdefault(nodes[position], []).append(node)
        self._values: dict[GraphNode, Value] = {}
        self._moved: dict[tuple[GraphNode, Order], Value] = {}
        self._shapes: dict[str, str] = {}
        self._dequantized: dict[tuple[str, QuantParams], str] = {}
        self._parameters: dict[tuple[QuantParams, str], list[str]] = {}

    def operands(self, node: GraphNode) -> list[GraphNode]:
        return [self._nodes[position] for position in node.operands]

    def readers(self, node: GraphNode) -> list[GraphNode]:
        return self._readers.get(node, [])

    def size_operands(self, node: GraphNode) -> list[GraphNode | int]:
        """Returns the sizes that an op is given."""
        computed = (self._nodes[position] for position in node.size_operands)
        return [next(computed) if size is None else size for size in node.sizes]

    def sizes(self, node: GraphNode) -> list[Size]:
        return [
            it if isinstance(it, int) else self._values[it].name for it in self.size_operands(node)
        ]

    def size_of(self, node: GraphNode, axis: int) -> Size:
        if (size := node.shape[axis]) is not None:
            return size
        value = self.value(node)
        if value.name not in self._shapes:
            self._shapes[value.name] = self.formula(node, "shape", "Shape", value.name)
        position = self.integers(node, "axis", [value.order.index(axis)])
        return self.formula(node, "size", "Gather", self._shapes[value.name], position)

    def vector(self, node: GraphNode, role: str, sizes: Sequence[Size]) -> str:
        """Returns a vector of int64."""
        parts: list[str] = []
        for is_known, run in groupby(sizes, lambda size: isinstance(size, int)):
            alike: list[Any] = list(run)
            parts += [self.integers(node, role, alike)] if is_known else alike
        if len(parts) > 1:
            return self.writer.op("Concat", parts, f"{label(node)}_{role}", axis=0)
        return parts[0] if parts else self.integers(node, role, [])

    def scalar(self, node: GraphNode, size: Size) -> str:
        if isinstance(size, int):
            return self.integers(node, "size", size)
        return self.formula(node, "size", "Squeeze", size, self.integers(node, "axes", [0]))

    def define(self, node: GraphNode, value: Value) -> None:
        self._values[node] = value

    def value(self, node: GraphNode, order: Order | None = None) -> Value:
        """Returns a tensor in `order`, or else as it is."""
        if (values := node.values()) is not None:
            order = orders.plain(values.ndim) if order is None else order
            return self._constant(node, values, order, label(node))
        value = self._values[node]
        if order is None or order == value.order:
            return value
        if (node, order) not in self._moved:
            self._moved[node, order] = self._move(node, value, order)
        return self._moved[node, order]

    def floats(self, node: GraphNode, order: Order, name: str = "") -> str:
        """Returns what a tensor stands for. A constant takes `name`, and gains any missing axes."""
        if (values := node.values()) is None:
            return self.dequantize(self.value(node, order))
        name = name or label(node)
        if self.symmetric and (params := params_of(node)):
            return self.writer.constant(name, _arrange(params.dequantize(values), order))
        return self.dequantize(self._constant(node, values, order, name))

    def dequantize(self, value: Value) -> str:
        if value.params is None:
            return value.name
        key = value.name, value.params
        if key not in self._dequantized:
            name = value.name.removesuffix("_quantized")
            self._dequantized[key] = self._convert(
                "DequantizeLinear", value.name, value.params, name, "_dequantized"
            )
        return self._dequantized[key]

    def quantize(self, floats: str, order: Order, params: QuantParams | None) -> Value:
        if params is None:
            return Value(floats, order)
        name = self._convert("QuantizeLinear", floats, params, floats, "_quantized")
        return Value(name, order, params, floats)

    def exported_params(self, node: GraphNode) -> QuantParams | None:
        """Returns the type that a computed tensor gets in this profile."""
        if (params := params_of(node)) is None:
            return None
        if params.axis is not None:
            raise refusal(node, "it computes a tensor with a scale for each channel")
        if not self.symmetric:
            return params.unsigned()  # On x86, ONNX Runtime's kernels read only uint8.
        return symmetric_cover(*params.span(node.code_range)) if params.bits == 8 else None

    def store(self, node: GraphNode, floats: str, order: Order) -> Value:
        """Rounds the result of `node`. Its range may do the work of a ReLU, which must stay."""
        own, params = params_of(node), self.exported_params(node)
        if own:
            low, high = own.span(node.code_range)
            # OpenVINO drops 16-bit roundings, and their limits with them.
            least, most = params.span() if params and params.bits != 16 else (-np.inf, np.inf)
            slack = (params or own).scales[0] / 2
            cuts_low, cuts_high = low > least + slack, high < most - slack
            name = f"{label(node)}_clipped"
            if cuts_low and low == 0 and not cuts_high:
                floats = self.writer.op("Relu", [floats], name)
            elif cuts_low or cuts_high:
                floats = self.writer.op("Clip", [floats, *self.bounds(name, low, high)], name)
        return self.quantize(floats, order, params)

    def fence(self, floats: str, name: str) -> str:
        """Changes no value, but OpenVINO moves no scale past it. It does that wrongly from a layer
        into some float ops, and from a negative factor into a rounding."""
        limit = self.writer.constant(f"{name}_limit", np.array(np.inf, np.float32))
        return self.writer.op("Min", [floats, limit], name)

    def bounds(self, name: str, low: float, high: float) -> list[str]:
        return [
            self.writer.constant(f"{name}_{end}", np.array(bound, np.float32))
            for end, bound in (("min", low), ("max", high))
        ]

    def integers(self, node: GraphNode, role: str, values: int | Sequence[int]) -> str:
        return self.writer.constant(f"{label(node)}_{role}", np.array(values, np.int64))

    def formula(self, node: GraphNode, role: str, op_type: str, *operands: str | int) -> str:
        """Adds a step of arithmetic on sizes and indices."""
        inputs = [self.integers(node, role, it) if isinstance(it, int) else it for it in operands]
        return self.writer.op(op_type, inputs, f"{label(node)}_{role}")

    def emit(self, node: GraphNode, op_type: str, inputs: Sequence[str], **attributes: Any) -> str:
        """Adds the op that has the names of `node`."""
        return self.writer.op(op_type, inputs, label(node), node.node, **attributes)

    def _constant(self, node: GraphNode, values: NDArray[Any], order: Order, name: str) -> Value:
        params, values = params_of(node), values.view(node.dtype)
        if params and params.axis is not None:
            params = replace(params, axis=order.index(params.axis + len(order) - values.ndim))
        return Value(self.writer.constant(name, _arrange(values, order)), order, params)

    def _move(self, node: GraphNode, value: Value, order: Order) -> Value:
        before, after = ([node.shape[axis] for axis in axes] for axes in (value.order, order))
        if before == after and orders.agree(node.shape, value.order, order):
            return replace(value, order=order)
        permutation = [value.order.index(axis) for axis in order]
        name = f"{label(node)}_transposed"
        moved = self.writer.op("Transpose", [self.dequantize(value)], name, perm=permutation)
        return self.quantize(moved, order, value.params)

    def _convert(
        self, op_type: str, source: str, params: QuantParams, name: str, suffix: str
    ) -> str:
        if params.bits == 16:
            self.writer.require_opset(_OPSET_OF_WORDS)
        # ONNX Runtime's exact mode rewrites the zero points of weights, and fails on shared ones.
        key = params, source if self.writer.is_constant(source) else ""
        if key not in self._parameters:
            shape = () if params.axis is None else (-1,)
            scales = np.array(params.scales, np.float32).reshape(shape)
            zero_points = np.array(params.zero_points, params.dtype).reshape(shape)
            self._parameters[key] = [
                self.writer.constant(f"{name}_scale", scales),
                self.writer.constant(f"{name}_zero_point", zero_points),
            ]
        inputs = [source, *self._parameters[key]]
        return self.writer.op(op_type, inputs, name + suffix, axis=params.axis)


def _bound_for_bytes(nodes: Sequence[GraphNode], outputs: Sequence[int]) -> set[GraphNode]:
    """Returns the tensors that are 8-bit codes, or reach an output only by way of those."""
    found, precise = set(), set(outputs)
    for position, node in reversed(list(enumerate(nodes))):
        params = params_of(node)
        if params.bits == 8 if params else position not in precise:
            found.add(node)
        elif node.op != "dim":
            precise.update(node.operands)
    return found


def _arrange(values: NDArray[Any], order: Order) -> NDArray[Any]:
    return values.reshape((1,) * (len(order) - values.ndim) + values.shape).transpose(order)
