"""Single layers with random weights: as ONNX models, float or binary, and as plain sums."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from bench import peers
from bench.data import Floats

Layout = Literal["NCHW", "NHWC", "rows"]
WINDOW = 3
TO_NCHW = (0, 3, 1, 2)
TO_NHWC = (0, 2, 3, 1)


@dataclass(frozen=True)
class Layer:
    """A padded 3x3 convolution of a square image, or a dense layer if `side` is None.

    It has as many outputs as inputs. Its arrays are NCHW unless a layout is given.
    """

    channels: int
    side: int | None = None

    def __str__(self) -> str:
        if self.side is None:
            return f"dense-{self.channels}"
        return f"{self.side}x{self.side}x{self.channels}"

    @property
    def layouts(self) -> list[Layout]:
        return ["rows"] if self.side is None else ["NCHW", "NHWC"]

    @property
    def multiplies(self) -> int:
        return self.weights.size * (self.side or 1) ** 2

    @cached_property
    def weights(self) -> Floats:
        """The output channels come first."""
        window = () if self.side is None else (WINDOW, WINDOW)
        shape = (self.channels, self.channels, *window)
        return np.random.default_rng(0).standard_normal(shape, np.float32)

    @property
    def magnitudes(self) -> Floats:
        """The mean magnitude of each output channel's weights, shaped to multiply an output."""
        axes = tuple(range(1, self.weights.ndim))
        means: Floats = np.abs(self.weights).mean(axes, keepdims=True).swapaxes(0, 1)
        return means

    def samples(self, count: int, layout: Layout) -> Floats:
        """The same values in every layout."""
        image = () if self.side is None else (self.side, self.side)
        shape = (count, self.channels, *image)
        return arrange(np.random.default_rng(1).standard_normal(shape, np.float32), layout)

    def float_output(self, sample: Floats) -> Floats:
        return self._sums(sample, self.weights).astype(np.float32)

    def binary_output(self, sample: Floats) -> Floats:
        """The sums are integers, so only their product with the magnitude is rounded."""
        return self._sums(_signs(sample), _signs(self.weights)).astype(np.float32) * self.magnitudes

    def float_model(self, layout: Layout) -> onnx.ModelProto:
        return self._model(layout, self.weights, binarize_input=False)

    def binary_model(self, layout: Layout) -> onnx.ModelProto:
        weights = _signs(self.weights) * self.magnitudes.swapaxes(0, 1)
        return self._model(layout, weights, binarize_input=True)

    def _sums(self, sample: Floats, weights: Floats) -> NDArray[np.float64]:
        taps = sample.astype(np.float64)
        if self.side is None:
            return taps @ weights.T
        padded = np.pad(taps, [(0, 0), (0, 0), (1, 1), (1, 1)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (WINDOW, WINDOW), (2, 3))
        sums: NDArray[np.float64] = np.einsum("nchwij,ocij->nohw", windows, weights, optimize=True)
        return sums

    def _model(self, layout: Layout, weights: Floats, binarize_input: bool) -> onnx.ModelProto:
        nodes: list[onnx.NodeProto] = []
        constants = {"weights": weights.T if self.side is None else weights}

        def append(op_type: str, *operands: str, **attributes: Any) -> None:
            inputs = [nodes[-1].output[0] if nodes else "x", *operands]
            name = f"{op_type}_{len(nodes)}"
            nodes.append(helper.make_node(op_type, inputs, [f"{name}_out"], name, **attributes))

        if layout == "NHWC":
            append("Transpose", perm=TO_NCHW)
        if binarize_input:
            levels = {"zero": 0, "one": 1, "minus_one": -1}
            constants |= {name: np.array(value, np.float32) for name, value in levels.items()}
            append("Greater", "zero")
            append("Where", "one", "minus_one")
        if self.side is None:
            append("MatMul", "weights")
        else:
            append("Conv", "weights", kernel_shape=[WINDOW, WINDOW], pads=[1, 1, 1, 1])
        if layout == "NHWC":
            append("Transpose", perm=TO_NHWC)
        nodes[-1].output[0] = "y"

        shape = self.samples(1, layout).shape
        x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name in "xy")
        initializers = [numpy_helper.from_array(array, name) for name, array in constants.items()]
        return helper.make_model(
            helper.make_graph(nodes, str(self), [x], [y], initializers),
            opset_imports=[helper.make_opsetid("", peers.PER_CHANNEL_OPSET)],
            ir_version=peers.PER_CHANNEL_IR_VERSION,
        )


def arrange(nchw: Floats, layout: Layout) -> Floats:
    return np.ascontiguousarray(nchw.transpose(TO_NHWC)) if layout == "NHWC" else nchw


def _signs(values: Floats) -> Floats:
    return np.where(values > 0, 1, -1).astype(np.float32)
