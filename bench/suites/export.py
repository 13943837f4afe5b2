"""Accuracy of qkit's exported files in ONNX Runtime and OpenVINO, and the kernels that run them.

Each network is quantized once, with default options: a classifier on all of its calibration
samples, and any other on the first draw of those.
"""

import argparse
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import onnx

import qkit
from bench import data, metrics, models, peers, quantizers, report, sessions, wild_models
from bench.data import Feed, Floats
from bench.options import positive_integer
from bench.sessions import Session

DEFAULT_MODELS = ["mobilenetv2", "squeezenet1_1", "resnet8", *wild_models.NETWORKS]
UNLABELLED_SAMPLES = 50  # SQNR needs far fewer than top-1.
ORT_INTEGER_LAYERS = {
    "QLinearConv",
    "ConvInteger",
    "QGemm",
    "QLinearMatMul",
    "MatMulInteger",
    "MatMulIntegerToFloat",
}
LEGEND = """\
A cell has the SQNR of the worst output against ONNX Runtime's float, in dB, and for a classifier
its top-1 in %. ORT is ONNX Runtime, in its default mode unless the row says otherwise. Its own
quantizer works per channel, with min/max ranges. The `tensorrt` profile is of a model quantized
with promote=False. Layers are the convolutions and matrix products of the graphs that the runtimes
optimized."""


@dataclass(frozen=True)
class Workload:
    source: onnx.ModelProto
    float_file: Path
    calibration: Feed
    evaluation: Feed
    labels: data.Labels | None = None


def add_options(parser: argparse.ArgumentParser) -> None:
    data.add_options(parser)
    names = [*models.NAMES, *wild_models.NETWORKS]
    parser.add_argument("--models", nargs="+", choices=names, default=DEFAULT_MODELS)
    parser.add_argument(
        "--samples", type=positive_integer, default=700, help="the most to evaluate (default: 700)"
    )


def run(options: argparse.Namespace) -> None:
    report.print_setup("onnxruntime", "openvino")
    columns = {}
    for name in options.models:
        print(f"Measuring {name}", flush=True)
        prepare = _deployed_network if name in wild_models.NETWORKS else _classifier
        try:
            with tempfile.TemporaryDirectory() as folder:
                columns[name] = _measure(prepare(name, options), Path(folder))
        except data.UnavailableError as reason:
            print(f"Skipping {name}: {reason}")
    if columns:
        titles = next(iter(columns.values()))
        rows = [[title, *(column[title] for column in columns.values())] for title in titles]
        report.print_table(["", *columns], rows)
        print(LEGEND)


def _classifier(name: str, options: argparse.Namespace) -> Workload:
    source = models.load(name, options.data)
    samples, port = models.samples(name, options.data, options.samples), models.input_name(source)
    feeds = {port: samples.calibration}, {port: samples.evaluation}
    return Workload(source, peers.float_file(name, source), *feeds, samples.labels)


def _deployed_network(name: str, options: argparse.Namespace) -> Workload:
    source = wild_models.load(name, options.data)
    samples = wild_models.evaluation(name, options.data, min(options.samples, UNLABELLED_SAMPLES))
    float_file = peers.float_file(name, models.with_shapes_of(source, data.each_sample(samples)[0]))
    return Workload(source, float_file, next(wild_models.calibration(name, options.data)), samples)


def _measure(workload: Workload, folder: Path) -> dict[str, str]:
    def start(path: Path, exact: bool = False) -> Session:
        return peers.onnxruntime_session(path, 1, exact)

    expected = sessions.all_outputs(start(workload.float_file), workload.evaluation)

    def top1(outputs: list[Floats]) -> str:
        if workload.labels is None:
            return ""
        return f"{100 * metrics.top1_accuracy(workload.labels, outputs[0]):.1f}%"

    def judge(session: Session) -> str:
        outputs = sessions.all_outputs(session, workload.evaluation)
        worst = min(metrics.sqnr(*pair) for pair in zip(expected, outputs, strict=True))
        return f"{worst:.1f}, {top1(outputs)}".rstrip(", ")

    float_model = qkit.load(workload.source)
    statistics = qkit.calibrate(float_model, workload.calibration)
    model = qkit.quantize(float_model, statistics)
    exported = _export(model, folder, "default")
    symmetric = _export(qkit.quantize(float_model, statistics, promote=False), folder, "tensorrt")
    theirs = quantizers.int8_file(quantizers.MIN_MAX, workload.float_file, workload.calibration)
    openvino = peers.OpenVinoSession(exported, 1)
    feeds = workload.calibration, workload.evaluation
    return {
        "Samples": " + ".join(str(len(data.each_sample(feed))) for feed in feeds),
        "Float": top1(expected),
        "qkit": judge(qkit.Session(model)),
        "Exported, in ORT": judge(start(exported)),
        "Exported, in ORT's exact mode": judge(start(exported, exact=True)),
        "Exported, in OpenVINO": judge(openvino),
        "`tensorrt` profile, in ORT": judge(start(symmetric)),
        "ORT's own quantizer, in ORT": judge(start(theirs)),
        "int8 share in qkit": f"{model.int8_share:.0%}",
        "Integer layers in ORT": _share(_count_layers_of_onnxruntime(exported)),
        "Integer layers in OpenVINO": _share(_count_layers_of_openvino(openvino)),
    }


def _export(model: qkit.Model, folder: Path, profile: str) -> Path:
    path = folder / f"{profile}.onnx"
    model.export_onnx(path, profile=profile)
    onnx.checker.check_model(path, full_check=True)
    return path


def _count_layers_of_onnxruntime(path: Path) -> Counter[bool]:
    optimized = path.with_name("optimized.onnx")
    peers.onnxruntime_session(path, 1, optimized=optimized)
    return Counter(
        node.op_type in ORT_INTEGER_LAYERS
        for node in onnx.load(optimized).graph.node
        if any(kind in node.op_type for kind in ("Conv", "Gemm", "MatMul"))
    )


def _count_layers_of_openvino(session: peers.OpenVinoSession) -> Counter[bool]:
    ops = session.compiled.get_runtime_model().get_ordered_ops()
    return Counter(
        kernel["runtimePrecision"].astype(str) in ("u8", "i8")
        for kernel in (op.get_rt_info() for op in ops)
        if kernel["layerType"].astype(str) in ("Convolution", "FullyConnected", "MatMul")
    )


def _share(is_integer: Counter[bool]) -> str:
    return f"{is_integer[True]} of {is_integer.total()}"
