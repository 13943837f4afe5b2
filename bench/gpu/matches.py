"""Each job as qkit and its peers run it, checked, with all operands on the device."""

import itertools
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

import qkit
from bench import data, fbgemm, metrics, models
from bench.binary_layers import Layer
from bench.gpu import cudnn, networks
from bench.gpu.clock import as_graph
from bench.timing import Contender, in_turn

Feed = dict[str, Any]

# A wrong layout gives less than 0 dB.
LEAST_SQNR = 10
# Promotion would judge a random network by its noise. The other two only choose the values of
# weights, and take most of the quantizer's time.
OPTIONS: dict[str, Any] = {"promote": False, "bias_correction": False, "error_feedback": False}
# Batches and tables repeat this many samples and rows, so that the CPU has few to check. No
# power of two divides these, so a wrong tile or a cut address still shows.
DISTINCT_SAMPLES = 7
DISTINCT_ROWS = 10_007
INDEX_SETS = 4


@dataclass(frozen=True)
class Target:
    """With `trials`, a session whose inputs are NumPy's is tuned first."""

    name: str
    trials: int | None = None


@dataclass(frozen=True)
class Match:
    """One call does `work`, in the unit that is given for a second."""

    title: str
    ours: Contender
    peers: dict[str, Contender]
    work: float
    unit: str


def resnet(target: Target, source: onnx.ModelProto, batches: Sequence[int]) -> Iterator[Match]:
    samples, name = data.synthetic_pictures(DISTINCT_SAMPLES), models.input_name(source)
    model = qkit.quantize(source, samples.calibration[:DISTINCT_SAMPLES], **OPTIONS)
    expected = _run_on_cpu(model, {name: samples.evaluation})
    forms = {
        "cuDNN fp16": cudnn.network(source, fuses=False),
        "cuDNN fp16, fused": cudnn.network(source, fuses=True),
    }
    for batch in batches:
        images, logits = _repeat(samples.evaluation, batch), _repeat(expected, batch)
        ours = _start(target, model, {name: images}, logits)
        halves = cudnn.upload(images)
        peers = {peer: _check_peer(partial(form, halves), logits) for peer, form in forms.items()}
        title = f"ResNet-50, batch {batch}, {model.int8_share:.1%} int8"
        yield Match(title, ours, peers, batch, "images/s")


def encoder(
    target: Target, batches: Sequence[int], tokens: int, depth: int = 12
) -> Iterator[Match]:
    layers = networks.bert_base(depth)
    source = networks.export_encoder(layers, tokens)
    shape = (max(batches), tokens, networks.BERT_WIDTH)
    samples = np.random.default_rng(0).standard_normal(shape, np.float32)
    layers.cuda().half()
    for batch in batches:
        feed = {"x": samples[:batch]}
        model = qkit.quantize(qkit.load(source, shapes={"x": feed["x"].shape}), feed, **OPTIONS)
        states = _run_on_cpu(model, feed)
        peer = _check_peer(partial(networks.encode, layers, cudnn.upload(feed["x"])), states)
        title = f"BERT-base, batch {batch}, {tokens} tokens, {model.int8_share:.1%} int8"
        yield Match(
            title, _start(target, model, feed, states), {"PyTorch fp16": peer}, batch, "texts/s"
        )


def matmuls(target: Target, sides: Sequence[int]) -> Iterator[Match]:
    for side in sides:
        rows, columns = np.random.default_rng(0).integers(-127, 128, (2, side, side), np.int8)
        node = helper.make_node("MatMulInteger", ["x", "matrix"], ["y"])
        model = qkit.load(_model([node], rows, np.int32, matrix=columns.T))
        # cuBLASLt is fastest with the second operand in columns.
        theirs = partial(torch._int_mm, torch.tensor(rows).cuda(), torch.tensor(columns).cuda().T)
        ours = _start(target, model, {"x": rows}, theirs().cpu().numpy())
        peers = {"cuBLASLt int8": as_graph(theirs)}
        yield Match(f"int8 matmul, {side} cubed", ours, peers, 2 * side**3 / 1e12, "TOP/s")


def lookups(
    target: Target, rows: int, bag_counts: Sequence[int], width: int = 128, length: int = 40
) -> Iterator[Match]:
    """Calls take several sets of indices in turn, so that none finds its rows in the cache."""
    floats = np.random.default_rng(0).standard_normal((DISTINCT_ROWS, width), np.float32)
    origins = torch.arange(rows).cuda() % DISTINCT_ROWS
    halves = cudnn.upload(floats)[origins]
    torch.manual_seed(0)
    for bits, bags in itertools.product((8, 4), bag_counts):
        packed = fbgemm.packing(floats, bits)()
        table = packed.cuda()[origins]
        sets = [
            torch.randint(rows, (bags * length,), dtype=torch.int32).cuda()
            for _ in range(INDEX_SETS)
        ]
        offsets = torch.arange(0, bags * length, length, dtype=torch.int32)
        rowwise = fbgemm.operator(bits, "rowwise_offsets")
        sums = rowwise(packed, sets[0].cpu() % DISTINCT_ROWS, offsets).numpy()
        offsets = offsets.cuda()

        plain = partial(torch.nn.functional.embedding_bag, weight=halves, mode="sum")
        forms = {"PyTorch rowwise": partial(rowwise, table), "PyTorch fp16": plain}
        peers = {}
        for peer, form in forms.items():
            first, *others = (partial(form, indices, offsets=offsets) for indices in sets)
            peers[peer] = in_turn([_check_peer(first, sums), *map(as_graph, others)])

        moved = bags * length * (table.shape[1] + sets[0].element_size()) + sums.nbytes
        for kind, feeds in {
            f"of {length}": [{"table": table, "x": x.view(bags, length)} for x in sets],
            "by offsets": [{"table": table, "x": x, "offsets": offsets} for x in sets],
        }.items():
            ours = _start(target, _lookup_model(feeds[0], bits, width), feeds[0], sums, feeds[1:])
            yield Match(f"{bits} bits, {bags} bags {kind}", ours, peers, moved / 1e9, "GB/s")


def binary_layers(target: Target, layers: Sequence[Layer], batch: int) -> Iterator[Match]:
    for layer in layers:
        images = layer.samples(batch, "NHWC")
        binary, plain = (
            models.with_shapes_of(source, {"x": images})
            for source in (layer.binary_model("NHWC"), layer.float_model("NHWC"))
        )
        feed = {"x": images}
        ours, int8 = (
            _start(target, model, feed, _run_on_cpu(model, feed))
            for model in (qkit.quantize(binary), qkit.quantize(plain, [images], **OPTIONS))
        )
        work = 2 * batch * layer.multiplies / 1e12
        yield Match(f"binary {layer}, batch {batch}", ours, {"qkit int8": int8}, work, "TOP/s")


def _start(
    target: Target, model: qkit.Model, feed: Feed, expected: Any, others: Sequence[Feed] = ()
) -> Contender:
    """Returns a call that allocates nothing, and takes `feed` and the `others` in turn."""
    session = qkit.Session(model, target.name)
    if target.trials and all(isinstance(x, np.ndarray) for x in feed.values()):
        print(session.tune(feed, trials=target.trials))
    feed = {n: qkit.DeviceArray(x) if isinstance(x, np.ndarray) else x for n, x in feed.items()}
    (output,) = session.run_on_device(None, feed)
    if output.numpy().tobytes() != expected.tobytes():
        sys.exit("error: qkit on the GPU gives other bytes than it should")
    run = partial(session.run_on_device, None, outputs={session.get_outputs()[0].name: output})
    return in_turn([partial(run, each) for each in (feed, *others)])


def _check_peer(call: Any, expected: Any) -> Contender:
    """Returns the call as a graph."""
    if not metrics.sqnr(call().float().cpu().numpy(), expected) > LEAST_SQNR:
        sys.exit("error: qkit and its peer compute different things")
    return as_graph(call)


def _run_on_cpu(model: qkit.Model, feed: Feed) -> Any:
    return qkit.Session(model).run(None, feed)[0]


def _repeat(samples: Any, count: int) -> Any:
    return samples[np.arange(count) % len(samples)]


def _lookup_model(feed: Feed, bits: int, width: int) -> qkit.Model:
    """The table is an input, so that qkit and PyTorch read the very same memory."""
    types = {
        name: f"tensor<?x{''.join(f'{size}x' for size in x.shape[1:])}"
        f"{'ui8' if name == 'table' else 'i32'}>"
        for name, x in feed.items()
    }
    op, split = "gather_reduce", ""
    if "offsets" in feed:
        op, split = "sparse_lengths_reduce", ", split = #qkit.split<offsets>"
    inputs = ", ".join(f'%{name}: {type} {{qkit.name = "{name}"}}' for name, type in types.items())
    sums = f"tensor<?x{width}xf32>"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "lookup.mlir"
        path.write_text(f"""
            func.func @model({inputs}) -> {sums} {{
              %sums = qkit.{op} %{", %".join(types)} {{bits = {bits}{split}}}
                  : ({", ".join(types.values())}) -> {sums}
              return %sums : {sums}
            }}""")
        return qkit.load(path)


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
