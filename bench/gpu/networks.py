"""Networks of well-known shapes with random weights, which need neither data nor a download."""

import io
import warnings
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch.nn import functional

from bench.data import PICTURE_SIDE

BERT_WIDTH = 768
HEAD_WIDTH = 64
CLASSES = 1000


class _Graph:
    """ONNX nodes from the input "x", with the channels of each tensor."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.channels = {"x": 3}

    def op(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        y = f"tensor{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [y], **attributes))
        self.channels[y] = self.channels[inputs[0]]
        return y

    def layer(self, op_type: str, x: str, channels: int, *window: int, **attributes: Any) -> str:
        weights = self.random.standard_normal((channels, self.channels[x], *window), np.float32)
        bias = self.random.standard_normal(channels, np.float32)
        for array in weights / np.float32(np.sqrt(weights[0].size)), bias / 8:
            self.weights.append(numpy_helper.from_array(array, f"weights{len(self.weights)}"))
        y = self.op(op_type, x, *(each.name for each in self.weights[-2:]), **attributes)
        self.channels[y] = channels
        return y

    def conv(self, x: str, channels: int, side: int = 1, stride: int = 1) -> str:
        window = {"strides": [stride] * 2, "pads": [side // 2] * 4}
        return self.layer("Conv", x, channels, side, side, **window)


def resnet50() -> onnx.ModelProto:
    """Version 1.5, with its batch norms folded."""
    net = _Graph()
    x = net.op("Relu", net.conv("x", 64, 7, 2))
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, depth in enumerate([3, 4, 6, 3]):
        width = 64 << stage
        for block in range(depth):
            stride = 2 if stage and not block else 1
            y = net.op("Relu", net.conv(x, width))
            y = net.conv(net.op("Relu", net.conv(y, width, 3, stride)), 4 * width)
            x = net.op("Relu", net.op("Add", y, x if block else net.conv(x, 4 * width, 1, stride)))
    y = net.layer("Gemm", net.op("Flatten", net.op("GlobalAveragePool", x)), CLASSES, transB=1)
    ports = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape])]
        for name, shape in [("x", (3, PICTURE_SIDE, PICTURE_SIDE)), (y, (CLASSES,))]
    ]
    graph = helper.make_graph(net.nodes, "resnet50", ports[0], ports[1], net.weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)])


def bert_base(depth: int = 12) -> Any:
    """Returns the layers for `encode`."""
    torch.manual_seed(0)
    shape = BERT_WIDTH, BERT_WIDTH // HEAD_WIDTH, 4 * BERT_WIDTH
    layers = [torch.nn.TransformerEncoderLayer(*shape) for _ in range(depth)]
    return torch.nn.Sequential(*layers).eval().requires_grad_(False)


def encode(layers: Any, x: Any) -> Any:
    """Takes embedded tokens to their states. No token is masked, which suits flash attention."""
    tokens, width = map(int, x.shape[1:])
    for layer in layers:
        queries, keys, values = (
            each.view(-1, tokens, width // HEAD_WIDTH, HEAD_WIDTH).transpose(1, 2)
            for each in _project(layer.self_attn, x)
        )
        mixed = functional.scaled_dot_product_attention(
            queries, keys, values, scale=HEAD_WIDTH**-0.5
        )
        x = layer.self_attn.out_proj(mixed.transpose(1, 2).reshape(-1, tokens, width)) + x
        x = layer.norm1(x)
        x = layer.norm2(layer.linear2(functional.gelu(layer.linear1(x))) + x)
    return x


def export_encoder(layers: Any, tokens: int) -> onnx.ModelProto:
    """From "x" of one sequence. Nothing else in the model fixes the batch."""
    module, file = torch.nn.ModuleList(layers), io.BytesIO()
    module.forward = lambda x: encode(layers, x)
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but many times as fast as the other.
        warnings.simplefilter("ignore")
        example = torch.zeros(1, tokens, BERT_WIDTH)
        torch.onnx.export(
            module, (example,), file, input_names=["x"], opset_version=17, dynamo=False
        )
    return onnx.load_from_string(file.getvalue())


def _project(attention: Any, x: Any) -> Any:
    """PyTorch is fastest with one product. A published BERT has three, and so has the export."""
    weights, bias = attention.in_proj_weight, attention.in_proj_bias
    if not torch.onnx.is_in_onnx_export():
        return functional.linear(x, weights, bias).chunk(3, -1)
    thirds = [slice(start, start + BERT_WIDTH) for start in range(0, 3 * BERT_WIDTH, BERT_WIDTH)]
    return [functional.linear(x, weights[rows], bias[rows]) for rows in thirds]
