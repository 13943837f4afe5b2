"""all-MiniLM-L6-v2's graph with random weights, for a machine that cannot download it."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench import cache
from bench.data import Feed

DEPTH, HEADS, WIDTH = 6, 12, 384
TABLE_ROWS = {"input_ids": 30522, "token_type_ids": 2}
MOST_TOKENS = 512
COMMON_WORDS = 1000
INPUTS = ("input_ids", "attention_mask", "token_type_ids")
AXES = ["batch_size", "sequence_length"]


class _Graph:
    """The nodes are those that PyTorch exports, in which the peers look for their patterns."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def op(self, op_type: str, *operands: Any, **attributes: Any) -> str:
        inputs = [each if isinstance(each, str) else self._constant(each) for each in operands]
        y = f"{op_type}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [y], f"{y}_node", **attributes))
        return y

    def _constant(self, value: Any) -> str:
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape: int) -> Any:
        return self.random.standard_normal(shape, np.float32) / 32

    def dense(self, x: str, inputs: int = WIDTH, outputs: int = WIDTH) -> str:
        product = self.op("MatMul", x, self.weights(inputs, outputs))
        return self.op("Add", self.weights(outputs), product)

    def normalize(self, x: str) -> str:
        x = self.op("Sub", x, self.op("ReduceMean", x, axes=[-1]))
        variance = self.op("ReduceMean", self.op("Pow", x, 2.0), axes=[-1])
        x = self.op("Div", x, self.op("Sqrt", self.op("Add", variance, 1e-12)))
        return self.op("Add", self.op("Mul", x, 1 + self.weights(WIDTH)), self.weights(WIDTH))

    def embed(self) -> str:
        words, types = (
            self.op("Gather", self.weights(rows, WIDTH), name) for name, rows in TABLE_ROWS.items()
        )
        length = self.op("Gather", self.op("Shape", "input_ids"), 1)
        every = np.arange(MOST_TOKENS)[np.newaxis]
        places = self.op("Slice", every, [0], self.op("Unsqueeze", length, [0]), [1], [1])
        positions = self.op("Gather", self.weights(MOST_TOKENS, WIDTH), places)
        return self.normalize(self.op("Add", self.op("Add", words, types), positions))

    def attend(self, x: str, mask: str) -> str:
        def heads(*order: int) -> str:
            split = self.op("Reshape", self.dense(x), [0, 0, HEADS, WIDTH // HEADS])
            return self.op("Transpose", split, perm=order)

        scores = self.op("MatMul", heads(0, 2, 1, 3), heads(0, 2, 3, 1))
        scores = self.op("Add", self.op("Div", scores, (WIDTH / HEADS) ** 0.5), mask)
        mixed = self.op("MatMul", self.op("Softmax", scores, axis=-1), heads(0, 2, 1, 3))
        joined = self.op("Reshape", self.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, WIDTH])
        return self.normalize(self.op("Add", self.dense(joined), x))

    def feed_forward(self, x: str) -> str:
        y = self.dense(x, outputs=4 * WIDTH)
        gate = self.op("Add", self.op("Erf", self.op("Div", y, 2**0.5)), 1.0)
        y = self.op("Mul", self.op("Mul", y, gate), 0.5)
        return self.normalize(self.op("Add", self.dense(y, inputs=4 * WIDTH), x))


def file() -> Path:
    key = cache.fingerprint(Path(__file__).read_bytes())
    return cache.file(f"minilm.random.{key}.onnx", lambda path: onnx.save(_model(), path))


def tokens(batch: int, length: int, seed: int = 0) -> Feed:
    """Random words, with no padding."""
    ids = np.random.default_rng(seed).integers(COMMON_WORDS, size=(batch, length))
    return dict(zip(INPUTS, (ids, np.ones_like(ids), np.zeros_like(ids)), strict=True))


def _model() -> onnx.ModelProto:
    net = _Graph()
    mask = net.op("Unsqueeze", net.op("Unsqueeze", "attention_mask", [1]), [2])
    mask = net.op("Sub", 1.0, net.op("Cast", mask, to=TensorProto.FLOAT))
    mask = net.op("Mul", mask, np.finfo(np.float32).min)
    x = net.embed()
    for _ in range(DEPTH):
        x = net.feed_forward(net.attend(x, mask))
    inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, AXES) for name in INPUTS]
    output = helper.make_tensor_value_info(x, TensorProto.FLOAT, [*AXES, WIDTH])
    graph = helper.make_graph(net.nodes, "minilm", inputs, [output], net.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
