"""Finds out whether a peer's int8 convolution gives the integers that ONNX defines.

The probe is one QDQ convolution with bright u8 inputs and s8 weights over their whole range, where
a kernel that sums pairs of products in 16 bits saturates. Its scales are powers of two and its sums
stay below 2**24, so no step in f32 rounds: a wrong output can come only from a wrong sum.
"""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from bench import peers, sessions

CHANNELS = 32
SIDE = 16
KERNEL_SIDE = 3
OUTPUT_SCALE = 2**13
OUTPUT_ZERO_POINT = 128


def share_of_wrong_outputs(peer: peers.Peer, threads: int) -> float:
    random = np.random.default_rng(0)
    codes = random.integers(128, 256, (1, CHANNELS, SIDE, SIDE))
    weights = random.integers(-127, 128, (CHANNELS, CHANNELS, KERNEL_SIDE, KERNEL_SIDE))

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "probe.onnx"
        onnx.save(_quantized_convolution(weights), path)
        actual = sessions.logits(peer.start(path, threads), codes.astype(np.float32))

    windows = sliding_window_view(codes, (KERNEL_SIDE, KERNEL_SIDE), axis=(2, 3))
    sums = np.einsum("nchwij,ocij->nohw", windows, weights)
    steps = np.clip(np.rint(sums / OUTPUT_SCALE), -OUTPUT_ZERO_POINT, 255 - OUTPUT_ZERO_POINT)
    # The probe is about sums, so a peer may break ties as it likes.
    is_tie = sums % OUTPUT_SCALE == OUTPUT_SCALE // 2
    return float(np.mean((actual != steps * OUTPUT_SCALE)[~is_tie]))


def _quantized_convolution(weights: NDArray[np.int64]) -> onnx.ModelProto:
    constants: dict[str, NDArray[np.generic]] = {
        "x_scale": np.array(1, np.float32),
        "x_zero": np.array(0, np.uint8),
        "w_codes": weights.astype(np.int8),
        "w_scale": np.ones(CHANNELS, np.float32),
        "w_zero": np.zeros(CHANNELS, np.int8),
        "y_scale": np.array(OUTPUT_SCALE, np.float32),
        "y_zero": np.array(OUTPUT_ZERO_POINT, np.uint8),
    }
    nodes = [
        helper.make_node("QuantizeLinear", ["input", "x_scale", "x_zero"], ["x_codes"]),
        helper.make_node("DequantizeLinear", ["x_codes", "x_scale", "x_zero"], ["x"]),
        helper.make_node("DequantizeLinear", ["w_codes", "w_scale", "w_zero"], ["w"], axis=0),
        helper.make_node("Conv", ["x", "w"], ["y"]),
        helper.make_node("QuantizeLinear", ["y", "y_scale", "y_zero"], ["y_codes"]),
        helper.make_node("DequantizeLinear", ["y_codes", "y_scale", "y_zero"], ["output"]),
    ]

    def feature_map(name: str, side: int) -> onnx.ValueInfoProto:
        shape = [1, CHANNELS, side, side]
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

    graph = helper.make_graph(
        nodes,
        "probe",
        [feature_map("input", SIDE)],
        [feature_map("output", SIDE - KERNEL_SIDE + 1)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    return helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid("", peers.PER_CHANNEL_OPSET)],
        ir_version=peers.PER_CHANNEL_IR_VERSION,
    )
