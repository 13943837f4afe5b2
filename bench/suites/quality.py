"""What the quantizer says of its result, beside what inputs that did not calibrate get."""

import argparse
import time
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import onnx

import qkit
from bench import data, metrics, models, peers, report, sessions, wild_models
from bench.data import Feed, Floats
from bench.options import add_accuracy_options

NAMES = [*models.NAMES, *wild_models.NETWORKS]
DEFAULT_MODELS = [name for name in NAMES if name not in ("vww-96", "mnist-8")]
HEADER = ["", "SQNR", "nine in ten", "quality", "int8 share", "CPU s"]
LEGEND = """\
SQNR         In dB and by draw: that of the worst output against ONNX Runtime's float, pooled over
             samples that did not calibrate. YOLOX's boxes and scores count as two outputs.
nine in ten  What that many of those samples reach, each alone, in the worst output.
quality      What Model.quality gives for the worst output, or for YOLOX's worst part.
CPU s        The mean time of qkit.quantize, with calibration, over all of its threads."""


@dataclass(frozen=True)
class Workload:
    source: onnx.ModelProto
    draws: list[Feed]
    unseen: Feed
    parts: tuple[slice, ...] = (slice(None),)


@dataclass(frozen=True)
class Result:
    sqnr: float
    sample_sqnr: float
    claimed: float
    int8_share: float
    seconds: float


def add_options(parser: argparse.ArgumentParser) -> None:
    data.add_options(parser)
    parser.add_argument("--models", nargs="+", choices=NAMES, default=DEFAULT_MODELS)
    add_accuracy_options(parser, samples=100)


def run(options: argparse.Namespace) -> None:
    report.print_setup("onnxruntime")
    rows = []
    for name, workload in data.each_available(options.models, lambda it: _prepare(it, options)):
        reference = peers.onnxruntime_session(peers.float_file(name, workload.source), 1)
        expected = sessions.all_outputs(reference, workload.unseen)
        draws = workload.draws[: options.draws]
        rows.append(
            _row(name, [_measure(workload, it, expected, dict(options.option)) for it in draws])
        )
    report.print_table(HEADER, rows)
    print(LEGEND)


def _prepare(name: str, options: argparse.Namespace) -> Workload:
    if name in wild_models.NETWORKS:
        return Workload(
            wild_models.load(name, options.data),
            list(wild_models.calibration(name, options.data)),
            wild_models.evaluation(name, options.data, options.samples),
            wild_models.NETWORKS[name].parts,
        )
    source = models.load(name, options.data)
    samples, port = models.samples(name, options.data, options.samples), models.input_name(source)
    draws: list[Feed] = [{port: draw} for draw in data.draws(samples.calibration)]
    return Workload(source, draws, {port: samples.evaluation})


def _measure(
    workload: Workload, draw: Feed, expected: list[Floats], keywords: Mapping[str, Any]
) -> Result:
    float_model = qkit.load(workload.source)
    start = time.process_time()
    model = qkit.quantize(float_model, draw, **keywords)
    seconds = time.process_time() - start

    actual = sessions.all_outputs(qkit.Session(model), workload.unseen)
    pairs = [
        (wanted[..., part], got[..., part])
        for wanted, got in zip(expected, actual, strict=True)
        for part in workload.parts
    ]
    has_parts = len(workload.parts) > 1
    return Result(
        min(metrics.sqnr(*pair) for pair in pairs),
        min(np.quantile([*map(metrics.sqnr, *pair)], 0.1, method="higher") for pair in pairs),
        min(it.part_sqnr if has_parts else it.sqnr for it in model.quality.values()),
        model.int8_share,
        seconds,
    )


def _row(name: str, results: list[Result]) -> list[str]:
    figures = zip(*((it.sqnr, it.sample_sqnr, it.claimed) for it in results), strict=True)
    return [
        name,
        *(", ".join(f"{figure:.1f}" for figure in by_draw) for by_draw in figures),
        f"{fmean(it.int8_share for it in results):.0%}",
        f"{fmean(it.seconds for it in results):.1f}",
    ]
