"""Error of the float and int8 models beside ONNX Runtime's exact mode."""

import argparse
import os
from pathlib import Path
from statistics import fmean

import numpy as np
import onnx

import qkit
from bench import data, metrics, models, peers, report, runners
from bench.data import Floats
from bench.options import positive_integer

CALIBRATION_DRAWS = 3

HEADER = [
    "model",
    "samples",
    "float error",
    "qkit SQNR dB",
    "ORT SQNR dB",
    "qkit top-1",
    "ORT top-1",
    "qkit int8 share",
]
LEGEND = f"""\
samples      Those that calibrate in each draw + those that evaluate. No sample does both.
float error  The largest difference between qkit's float logits and ONNX Runtime's, as a share of
             the tolerance, {metrics.FLOAT_TOLERANCE:g} * max(1, the range of the sample's logits).
SQNR         Of the int8 logits against ONNX Runtime's float ones, pooled, before any softmax.
top-1        How often int8 and float pick the same class.
int8 share   The share of the multiplies that are done in int8.
ORT          ONNX Runtime in its exact mode, quantized per channel by min/max.
The int8 figures are means over {CALIBRATION_DRAWS} calibration draws with no sample in common."""


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--models", nargs="+", choices=models.NAMES, default=models.NAMES)
    parser.add_argument(
        "--samples", type=positive_integer, default=100, help="samples to evaluate (default: 100)"
    )


def run(options: argparse.Namespace) -> None:
    report.print_setup("onnxruntime")
    rows = []
    for name in options.models:
        try:
            samples = models.samples(name, options.data, options.samples)
            draws = _draw(samples.calibration)
            source = models.load(name, options.data)
        except data.UnavailableError as reason:
            print(f"Skipping {name}: {reason}")
            continue
        print(f"Measuring {name}", flush=True)
        rows.append(_measure(name, source, draws, samples.evaluation))
    if rows:
        report.print_table(HEADER, rows)
        print(LEGEND)


def _draw(calibration: Floats) -> list[Floats]:
    size = len(calibration) // CALIBRATION_DRAWS
    if size == 0:
        raise data.UnavailableError(f"fewer than {CALIBRATION_DRAWS} samples to calibrate on")
    return np.split(calibration[: size * CALIBRATION_DRAWS], CALIBRATION_DRAWS)


def _measure(
    name: str, source: onnx.ModelProto, draws: list[Floats], evaluation: Floats
) -> list[str]:
    threads = os.cpu_count() or 1

    def run_qkit(model: qkit.Model) -> Floats:
        session = qkit.Session(model, target="cpu", threads=threads)
        return runners.run_each(runners.from_session(session), evaluation)

    def run_peer(path: Path) -> Floats:
        return runners.run_each(peers.start_onnxruntime(path, threads, exact=True), evaluation)

    peer_float_file = peers.float_file(name, source)
    expected = run_peer(peer_float_file)
    peer_logits = [run_peer(peers.int8_file(peer_float_file, draw)) for draw in draws]

    float_model = qkit.load(source)
    int8_models = [qkit.quantize(float_model, draw) for draw in draws]
    qkit_logits = [run_qkit(model) for model in int8_models]

    return [
        name,
        f"{len(draws[0])} + {len(evaluation)}",
        f"{metrics.share_of_float_tolerance(expected, run_qkit(float_model)):.1%}",
        f"{fmean(metrics.sqnr(expected, logits) for logits in qkit_logits):.1f}",
        f"{fmean(metrics.sqnr(expected, logits) for logits in peer_logits):.1f}",
        f"{fmean(metrics.top1_agreement(expected, logits) for logits in qkit_logits):.1%}",
        f"{fmean(metrics.top1_agreement(expected, logits) for logits in peer_logits):.1%}",
        f"{fmean(model.int8_share for model in int8_models):.1%}",
    ]
