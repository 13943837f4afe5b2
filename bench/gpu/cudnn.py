"""Runs an ONNX ResNet as PyTorch's calls of cuDNN, in fp16 and channels-last."""

from collections.abc import Callable
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch.nn import functional

from bench import models


def upload(array: Any) -> Any:
    tensor = torch.tensor(array).cuda().half()
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor


def network(model: onnx.ModelProto) -> Callable[[Any], Any]:
    """The batch norms must have been folded."""
    torch.backends.cudnn.benchmark = True
    weights = {each.name: upload(numpy_helper.to_array(each)) for each in model.graph.initializer}

    def run(images: Any) -> Any:
        values = weights | {models.input_name(model): images}
        for node in model.graph.node:
            attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
            operands = [values[name] for name in node.input]
            values[node.output[0]] = _apply(node.op_type, attributes, *operands)
        return values[model.graph.output[0].name]

    return run


def _apply(op_type: str, attributes: dict[str, Any], x: Any, *others: Any) -> Any:
    window = {"stride": attributes.get("strides", 1), "padding": attributes.get("pads", [0, 0])[:2]}
    match op_type:
        case "Conv":
            return functional.conv2d(x, *others, groups=attributes.get("group", 1), **window)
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
