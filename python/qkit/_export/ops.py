"""The ONNX form of each op, and the walk over a model."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import onnx

from qkit import _native
from qkit._export import (
    axes,
    blocks,
    indexing,
    layers,
    lookups,
    orders,
    pointwise,
    resizes,
    sizes,
    transformers,
    windows,
)
from qkit._export.quant_params import params_of
from qkit._export.tensors import Tensors, Value, label, refusal
from qkit._export.writer import Writer
from qkit._native import GraphNode

_OPSET_OF_ALLOWZERO = 14
_CONSTANTS = ("constant", "unpack")
_BINARY = ("pack_bits", "binary_conv", "binary_matmul")
_TABLES = ("sparse_lengths_reduce", "rowwise_quantize", "rowwise_dequantize")


def convert_model(model: _native.Model, symmetric: bool) -> onnx.ModelProto:
    nodes, outputs = _native.read_graph(model)
    _refuse_unknown(nodes)
    tensors = Tensors(nodes, outputs, Writer(model.inputs, model.outputs), symmetric)
    for node in nodes:
        if node.op not in _CONSTANTS:
            tensors.define(node, _CONVERTERS[node.op](tensors, node))
    results = [_output(tensors, nodes[position]) for position in outputs]
    return tensors.writer.finish(results, _native.read_metadata(model))


def _refuse_unknown(nodes: Sequence[GraphNode]) -> None:
    unknown = [node for node in nodes if node.op not in _CONVERTERS and node.values() is None]
    # A layer says more than the op that prepares its input.
    for node in sorted(unknown, key=lambda node: node.op == "pack_bits"):
        if node.op in _BINARY:
            raise refusal(node, "ONNX has no packed binary layers; exclude it when quantizing")
        if node.op in _TABLES:
            raise refusal(node, "of the ops on tables, only lookups and equal bags are exported")
        raise refusal(node, f"qkit.{node.op} has no ONNX form")


def _input(tensors: Tensors, node: GraphNode) -> Value:
    _check_port(tensors, node)
    return Value(node.tensor, orders.plain(len(node.shape)), params_of(node))


def _output(tensors: Tensors, node: GraphNode) -> str:
    _check_port(tensors, node)
    value = tensors.value(node, orders.plain(len(node.shape)))
    if value.params and value.params.dtype != node.dtype:
        floats = value.unrounded or tensors.dequantize(value)
        return tensors.quantize(floats, value.order, params_of(node)).name
    return value.name


def _check_port(tensors: Tensors, node: GraphNode) -> None:
    if tensors.symmetric and node.quantization:
        reason = f"the tensorrt profile has float inputs and outputs, but this is {node.dtype}"
        raise refusal(node, reason)


def _round(tensors: Tensors, node: GraphNode) -> Value:
    (source,) = tensors.operands(node)
    order = pointwise.common_order(tensors, node)
    floats = tensors.floats(source, order)
    if node.quantization and pointwise.reverses_order(tensors, source):
        floats = tensors.fence(floats, f"{label(node)}_fenced")
    return tensors.store(node, floats, order)


def _recast(tensors: Tensors, node: GraphNode) -> Value:
    if tensors.symmetric:
        raise refusal(node, "it gives codes a second scale, which the tensorrt profile cannot")
    value, params = tensors.value(tensors.operands(node)[0]), params_of(node)
    if params and value.params and value.params.dtype != params.dtype:
        params = params.unsigned()
    return Value(value.name, value.order, params)


def _transpose(tensors: Tensors, node: GraphNode) -> Value:
    return _permuted(tensors, node, node.attributes["permutation"])


def _permuted(tensors: Tensors, node: GraphNode, permutation: Sequence[int]) -> Value:
    value = tensors.value(tensors.operands(node)[0])
    return replace(value, order=tuple(permutation.index(axis) for axis in value.order))


def _reshape(tensors: Tensors, node: GraphNode) -> Value:
    (source,) = tensors.operands(node)
    # Unknown sizes that an op is given may be in any order.
    is_ambiguous = node.size_operands and node.shape.count(None) > 1
    permutation = None if is_ambiguous else orders.as_permutation(source.shape, node.shape)
    if permutation is not None:
        return _permuted(tensors, node, permutation)

    given = tensors.sizes(node)
    shape = [code if size is None else size for size, code in zip(node.shape, given, strict=True)]
    copied = [axis for axis, size in enumerate(node.shape) if size is None and given[axis] == 0]
    order, plain = tensors.value(source).order, orders.plain(len(source.shape))
    if any(order[axis] != axis for axis in copied) or not orders.agree(source.shape, order, plain):
        order = plain
    attributes = {}
    if 0 in node.shape or any(isinstance(size, str) for size in shape):
        # ONNX would take a size of 0 for a copy.
        tensors.writer.require_opset(_OPSET_OF_ALLOWZERO)
        attributes["allowzero"] = 1
        for axis in copied:
            shape[axis] = tensors.size_of(source, axis)
    target = tensors.vector(node, "shape", shape)
    value = tensors.value(source, order)
    if value.params and value.params.bits == 32:  # ONNX cannot round to those.
        result = tensors.emit(node, "Reshape", [value.name, target], **attributes)
        return Value(result, orders.plain(len(shape)), value.params)
    result = tensors.emit(node, "Reshape", [tensors.dequantize(value), target], **attributes)
    return tensors.quantize(result, orders.plain(len(shape)), value.params)


_CONVERTERS: dict[str, Callable[[Tensors, GraphNode], Value]] = {
    **dict.fromkeys(("quantize", "dequantize", "requantize"), _round),
    **dict.fromkeys(("max_pool", "avg_pool"), windows.pool),
    **pointwise.CONVERTERS,
    "attention": transformers.attention,
    "batch_matmul": layers.batch_matmul,
    "block_matmul": blocks.block_matmul,
    "broadcast": sizes.broadcast,
    "concat": axes.concat,
    "conv": layers.conv,
    "cumsum": axes.cumsum,
    "dim": sizes.dim,
    "from_sizes": sizes.from_sizes,
    "gather": indexing.gather,
    "gather_reduce": lookups.gather_reduce,
    "hadamard": transformers.hadamard,
    "input": _input,
    "iota": sizes.iota,
    "matmul": layers.matmul,
    "normalize": transformers.normalize,
    "pad": axes.pad,
    "recast": _recast,
    "reduce": axes.reduce,
    "reshape": _reshape,
    "resize": resizes.resize,
    "round_rows": blocks.round_rows,
    "scatter": indexing.scatter,
    "size": sizes.arithmetic,
    "slice": axes.slice_,
    "softmax": axes.softmax,
    "take": axes.take,
    "transpose": _transpose,
    "unpack_columns": blocks.unpack_columns,
}
