"""Runs an ONNX ResNet as PyTorch's calls of cuDNN, in fp16 and channels-last."""

from collections.abc import Callable
from typing import Any, NamedTuple

import onnx
import torch
from onnx import helper, numpy_helper
from torch.nn import functional

from bench import models


class _Step(NamedTuple):
    op_type: str
    attributes: dict[str, Any]
    inputs: list[str]
    output: str


def upload(array: Any) -> Any:
    tensor = torch.tensor(array).cuda().half()
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor


def network(model: onnx.ModelProto, fuses: bool) -> Callable[[Any], Any]:
    """The batch norms must have been folded.

    With `fuses`, one call of cuDNN does a convolution with its bias, residual and ReLU.
    """
    torch.backends.cudnn.benchmark = True
    weights = {each.name: upload(numpy_helper.to_array(each)) for each in model.graph.initializer}
    steps = [
        _Step(node.op_type, _attributes(node), list(node.input), node.output[0])
        for node in model.graph.node
    ]
    if fuses:
        steps = _fuse(steps, weights)

    def run(images: Any) -> Any:
        values = weights | {models.input_name(model): images}
        for step in steps:
            operands = [values[name] for name in step.inputs]
            values[step.output] = _apply(step.op_type, step.attributes, *operands)
        return values[model.graph.output[0].name]

    return run


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def _fuse(steps: list[_Step], weights: dict[str, Any]) -> list[_Step]:
    """In a ResNet, only the next op reads a convolution or a sum."""
    makers = {step.output: step for step in steps}
    for step in steps:
        if step.op_type == "Identity" and step.inputs[0] in weights:
            weights[step.output] = weights[makers.pop(step.output).inputs[0]]
        if step.op_type != "Relu":
            continue
        conv, residual = makers.pop(step.inputs[0]), []
        if conv.op_type == "Add":
            conv, residual = makers.pop(conv.inputs[0]), conv.inputs[1:]
            # A shortcut's bias would be a kernel of its own.
            if (shortcut := makers[residual[0]]).op_type == "Conv":
                weights[step.inputs[0]] = weights[conv.inputs[2]] + weights[shortcut.inputs.pop()]
                conv.inputs[2] = step.inputs[0]
        fused = "ConvAddRelu" if residual else "ConvRelu"
        makers[step.output] = _Step(fused, conv.attributes, conv.inputs + residual, step.output)
    return list(makers.values())


def _apply(op_type: str, attributes: dict[str, Any], x: Any, *others: Any) -> Any:
    window = {
        "stride": attributes.get("strides", [1, 1]),
        "padding": attributes.get("pads", [0, 0])[:2],
        "dilation": [1, 1],
    }
    match op_type:
        case "Conv":
            return functional.conv2d(x, *others, **window)
        case "ConvRelu":
            return torch.cudnn_convolution_relu(x, *others, **window, groups=1)
        case "ConvAddRelu":
            kernel, bias, residual = others
            return torch.cudnn_convolution_add_relu(
                x, kernel, residual, 1, bias, **window, groups=1
            )
        case "MaxPool":
            return functional.max_pool2d(x, attributes["kernel_shape"], **window)
        case "GlobalAveragePool":
            return functional.adaptive_avg_pool2d(x, 1)
        case "Gemm":
            matrix, bias = others
            return functional.linear(x, matrix if attributes.get("transB") else matrix.T, bias)
        case "Add":
            return x + others[0]
        case "Relu":
            return x.relu()
        case "Flatten":
            return x.flatten(1)
        case "Identity":
            return x
    raise NotImplementedError(f"a ResNet has no {op_type}")
