"""Every runtime's forms of one layer, started and checked. Each takes f32 and gives f32."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import qkit
from bench import binary_layers, cache, metrics, peers, quantizers, sessions
from bench.binary_layers import Layer, Layout
from bench.sessions import Session

QKIT_BINARY = "qkit binary"
QKIT_INT8 = "qkit int8"
OPENVINO_BINARY = "OpenVINO binary"
PEERS = ("ORT", "OpenVINO")
PEERS_INT8 = [f"{peer} int8" for peer in PEERS]
PEERS_FP32 = [f"{peer} fp32" for peer in PEERS]

CALIBRATION_SAMPLES = 4
# A wrong layout gives less than 0 dB, and a saturating int8 kernel more than this.
LEAST_SQNR = 5.0

# A contender that also gives its output, so that it can be checked.
Call = Callable[[], Any]
# A runtime and its precision, and then the form in which it takes the layer.
Entry = tuple[tuple[str, str], Call]


def start(layer: Layer, target: str, threads: int) -> dict[tuple[str, str], Call]:
    return dict(
        entry for layout in layer.layouts for entry in _start(layer, layout, target, threads)
    )


def _start(layer: Layer, layout: Layout, target: str, threads: int) -> Iterator[Entry]:
    calibration = layer.samples(CALIBRATION_SAMPLES, layout)
    sample, nchw_sample = layer.samples(1, layout), layer.samples(1, "NCHW")
    binary_output = binary_layers.arrange(layer.binary_output(nchw_sample), layout)
    float_output = binary_layers.arrange(layer.float_output(nchw_sample), layout)

    def exact(contender: str, call: Call) -> Entry:
        if not np.array_equal(call()[0], binary_output):
            sys.exit(f"error: {contender} differs from the integer oracle on {layer}, {layout}")
        return (contender, layout), call

    def close(contender: str, call: Call, form: str = layout) -> Entry:
        if not metrics.sqnr(float_output, call()[0]) > LEAST_SQNR:
            sys.exit(f"error: {contender} is far from the float oracle on {layer}, {form}")
        return (contender, form), call

    def bind(session: Session) -> Call:
        return partial(session.run, None, sessions.feed_of(session, sample))

    def start_onnxruntime(model: Path) -> Call:
        return bind(peers.onnxruntime_session(model, threads))

    def start_openvino(model: object) -> Call:
        """Shared buffers spare it the copies, which are much of a single layer's time."""
        request = peers.compile_openvino(model, threads).create_infer_request()
        return partial(request.infer, sample, share_inputs=True, share_outputs=True)

    def start_qkit(model: qkit.Model, share: float, precision: str) -> Call:
        if share != 1:
            sys.exit(f"error: qkit does only {share:.0%} of {layer} in {precision}")
        return bind(qkit.Session(model, target=target, threads=threads))

    packed = qkit.quantize(layer.binary_model(layout))
    yield exact(QKIT_BINARY, start_qkit(packed, packed.binary_share, "binary"))
    int8 = qkit.quantize(layer.float_model(layout), calibration, promote=False)
    yield close(QKIT_INT8, start_qkit(int8, int8.int8_share, "int8"))

    float_file = peers.float_file(f"{layer}-{layout}", layer.float_model(layout))
    int8_file = quantizers.int8_file(quantizers.MIN_MAX, float_file, calibration)
    unrounded_file = _without_output_rounding(int8_file)
    # In their fastest modes, which may saturate.
    for peer, start_peer in zip(PEERS, (start_onnxruntime, start_openvino), strict=True):
        yield close(f"{peer} fp32", start_peer(float_file))
        yield close(f"{peer} int8", start_peer(int8_file))
        yield close(f"{peer} int8", start_peer(unrounded_file), f"{layout}*")

    if layer.side is not None:
        try:
            call = start_openvino(_binary_convolution(layer, layout))
        except RuntimeError as error:
            print(f"{OPENVINO_BINARY} does not run {layer}: {str(error).strip().splitlines()[-1]}")
        else:
            yield exact(OPENVINO_BINARY, call)


def _without_output_rounding(int8_file: Path) -> Path:
    """Lets a runtime scale its sums straight to f32, with no pass through 8 bits."""

    def write(path: Path) -> None:
        model = onnx.load(int8_file)
        nodes = list(model.graph.node)
        layer = next(node for node in nodes if node.op_type in ("Conv", "MatMul"))
        last, reached = layer, layer.output[0]
        for node in nodes:
            if node.input[0] != reached:
                continue
            reached = node.output[0]
            if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
                model.graph.node.remove(node)
            else:
                node.input[0], last = last.output[0], node
        last.output[0] = reached
        # ONNX Runtime warns of an unused scale or zero point.
        used = {name for node in model.graph.node for name in node.input}
        for unused in [tensor for tensor in model.graph.initializer if tensor.name not in used]:
            model.graph.initializer.remove(unused)
        onnx.save(model, path)

    return cache.file(f"{int8_file.stem}.unrounded.onnx", write)


def _binary_convolution(layer: Layer, layout: Layout) -> Any:
    """ONNX cannot spell this op, so the graph is built in OpenVINO's own terms."""
    openvino = peers.openvino
    ops = peers.import_without_telemetry("openvino.opset1")
    bits = openvino.Tensor(openvino.Type.u1, openvino.Shape(layer.weights.shape))
    bits.data[:] = np.packbits(layer.weights > 0, bitorder="little")

    x = value = ops.parameter(layer.samples(1, layout).shape, np.float32)
    if layout == "NHWC":
        value = ops.transpose(value, np.array(binary_layers.TO_NCHW))
    # With one threshold for all channels, OpenVINO crashes on the NHWC form.
    zero, one = (np.full((1, layer.channels, 1, 1), level, np.float32) for level in (0, 1))
    value = ops.fake_quantize(value, zero, zero, zero, one, levels=2)
    value = ops.binary_convolution(
        value,
        openvino.op.Constant(bits),
        strides=[1, 1],
        pads_begin=[1, 1],
        pads_end=[1, 1],
        dilations=[1, 1],
        mode="xnor-popcount",
        pad_value=0.0,
    )
    value = ops.multiply(value, layer.magnitudes)
    if layout == "NHWC":
        value = ops.transpose(value, np.array(binary_layers.TO_NHWC))
    return openvino.Model([value], [x])
