"""Each job as qkit and its peers run it, checked, with all operands on the device."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

import qkit
from bench import data, fbgemm, metrics, models
from bench.binary_layers import Layer
from bench.gpu import cudnn
from bench.gpu.clock import Call, as_graph

# A wrong layout gives less than 0 dB.
LEAST_SQNR = 10


@dataclass(frozen=True)
class Match:
    """One call does `work`, in the unit that is given for a second."""

    title: str
    ours: Call
    peers: dict[str, Call]
    work: float
    unit: str


def resnet(source: onnx.ModelProto, batches: Sequence[int]) -> Iterator[Match]:
    samples = data.synthetic_pictures(max(batches))
    model, peer = qkit.quantize(source, samples.calibration), cudnn.network(source)
    for batch in batches:
        images = samples.evaluation[:batch]
        ours, logits = _start(model, models.input_name(source), images)
        theirs = partial(peer, cudnn.upload(images))
        _check(metrics.sqnr(theirs().float().cpu().numpy(), logits) > LEAST_SQNR, "cuDNN")
        title = f"ResNet-50, batch {batch}"
        yield Match(title, ours, {"cuDNN fp16": as_graph(theirs)}, batch, "images/s")


def matmuls(sides: Sequence[int]) -> Iterator[Match]:
    for side in sides:
        rows, columns = np.random.default_rng(0).integers(-127, 128, (2, side, side), np.int8)
        node = helper.make_node("MatMulInteger", ["x", "matrix"], ["y"])
        ours, sums = _start(qkit.load(_model([node], rows, np.int32, matrix=columns.T)), "x", rows)
        # cuBLASLt is fastest with the second operand in columns.
        theirs = partial(torch._int_mm, torch.tensor(rows).cuda(), torch.tensor(columns).cuda().T)
        _check(np.array_equal(theirs().cpu().numpy(), sums), "cuBLASLt")
        peers = {"cuBLASLt int8": as_graph(theirs)}
        yield Match(f"int8 matmul, {side} cubed", ours, peers, 2 * side**3 / 1e12, "TOP/s")


def lookups(rows: int, bags: int, width: int = 128, length: int = 40) -> Iterator[Match]:
    rng = np.random.default_rng(0)
    table = rng.standard_normal((rows, width), np.float32)
    indices = rng.integers(rows, size=(bags, length))
    nodes = [
        helper.make_node("Gather", ["table", "x"], ["rows"]),
        helper.make_node("ReduceSum", ["rows", "axes"], ["y"], keepdims=0),
    ]
    source = qkit.load(_model(nodes, indices, np.float32, table=table, axes=np.array([1])))
    flat = torch.tensor(indices.ravel()).int().cuda()
    offsets = torch.arange(0, indices.size, length).int().cuda()
    halves = partial(torch.nn.functional.embedding_bag, flat, cudnn.upload(table), offsets)
    for bits in (8, 4):
        ours, sums = _start(qkit.quantize(source, embedding_bits=bits), "x", indices)
        packed = fbgemm.packing(table, bits)().cuda()
        theirs = partial(fbgemm.operator(bits, "rowwise_offsets"), packed, flat, offsets)
        _check(metrics.sqnr(theirs().cpu().numpy(), sums) > LEAST_SQNR, "PyTorch's lookup")
        peers = {"PyTorch rowwise": theirs, "PyTorch fp16": partial(halves, mode="sum")}
        moved = indices.size * packed.shape[1] + indices.nbytes + sums.nbytes
        yield Match(f"{bits}-bit lookups, {rows} rows", ours, dict(peers), moved / 1e9, "GB/s")


def binary_layers(layers: Sequence[Layer], batch: int) -> Iterator[Match]:
    for layer in layers:
        images = layer.samples(batch, "NHWC")
        binary, plain = (
            models.with_shapes_of(source, {"x": images})
            for source in (layer.binary_model("NHWC"), layer.float_model("NHWC"))
        )
        ours, _ = _start(qkit.quantize(binary), "x", images)
        int8, _ = _start(qkit.quantize(plain, [images], promote=False), "x", images)
        work = 2 * batch * layer.multiplies / 1e12
        yield Match(f"binary {layer}, batch {batch}", ours, {"qkit int8": int8}, work, "TOP/s")


def _start(model: qkit.Model, name: str, array: Any) -> tuple[Call, Any]:
    """Returns a call that allocates nothing, and its result, which has the CPU's bytes."""
    session, feed = qkit.Session(model, "cuda"), {name: qkit.DeviceArray(array)}
    (output,) = session.run_on_device(None, feed)
    (expected,) = qkit.Session(model).run(None, {name: array})
    _check(output.numpy().tobytes() == expected.tobytes(), "the CPU")
    outputs = {session.get_outputs()[0].name: output}
    return partial(session.run_on_device, None, feed, outputs=outputs), expected


def _check(agrees: bool, other: str) -> None:
    if not agrees:
        sys.exit(f"error: qkit on the GPU disagrees with {other}")


def _model(nodes: list[onnx.NodeProto], x: Any, result: type, **constants: Any) -> onnx.ModelProto:
    """From "x" to the matrix "y"."""
    to_type = helper.np_dtype_to_tensor_dtype
    graph = helper.make_graph(
        nodes,
        "match",
        [helper.make_tensor_value_info("x", to_type(x.dtype), x.shape)],
        [helper.make_tensor_value_info("y", to_type(np.dtype(result)), [None, None])],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)])
