"""Accuracy and latency of detectors and other deployed networks, beside ONNX Runtime.

ONNX Runtime gets each model with static shapes, and its int8 is per channel with min/max ranges.
The models of the first calibration draw race, on one sample. Its files are cached in build/bench.
"""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import fmean, geometric_mean

import qkit
from bench import data, metrics, models, peers, quantizers, report, sessions, timing, wild_models
from bench.options import add_accuracy_options, add_race_options
from bench.wild_models import NETWORKS

DEFAULT_MODELS = [name for name in NETWORKS if name != "yolox"]  # That is for `bench quality`.
QKIT, FLOAT, INT8, EXACT = "qkit", "ORT fp32", "ORT int8", "ORT exact"
LEGEND = """\
SQNR        Of the worst output against ONNX Runtime's float, pooled over samples that did not
            calibrate, and averaged over the draws. PP-OCR's is taken before its softmax.
ORT exact   ONNX Runtime's int8 in the mode where no sum saturates.
speed       The time of ONNX Runtime's fastest form over qkit's: the median of the rounds."""


@dataclass(frozen=True)
class Workload:
    """A network in each form. The int8 ones have an entry for each calibration draw."""

    title: str
    samples: data.Feed
    float_file: Path
    int8_files: list[Path]
    int8_models: list[qkit.Model]

    def start(self, draw: int, target: str, threads: int) -> dict[str, sessions.Session]:
        return {
            QKIT: qkit.Session(self.int8_models[draw], target, threads),
            INT8: peers.onnxruntime_session(self.int8_files[draw], threads),
            EXACT: peers.onnxruntime_session(self.int8_files[draw], threads, exact=True),
        }


def add_options(parser: argparse.ArgumentParser) -> None:
    data.add_options(parser)
    parser.add_argument("--models", nargs="+", choices=list(NETWORKS), default=DEFAULT_MODELS)
    add_accuracy_options(parser, samples=50)
    add_race_options(parser, rounds=15, threads=(1,))


def run(options: argparse.Namespace) -> None:
    report.print_setup("onnxruntime")
    accuracy_rows, speed_rows = [], []
    speeds: dict[int, list[float]] = {threads: [] for threads in options.threads}
    for _, workload in data.each_available(options.models, lambda it: _prepare(it, options)):
        accuracy_rows.append(_accuracy_row(workload, options.target))
        for threads in speeds:
            speed, row = _race(workload, options.target, threads, options.rounds)
            speeds[threads].append(speed)
            speed_rows.append(row)
    if not accuracy_rows:
        sys.exit("error: nothing could be measured")

    report.print_table(["SQNR dB", QKIT, INT8, EXACT, "qkit by draw", "int8 share"], accuracy_rows)
    report.print_table(["ms", "threads", QKIT, FLOAT, INT8, EXACT, "speed", "by round"], speed_rows)
    for threads, ratios in speeds.items():
        print(f"Geometric mean of the speeds, {threads} thread(s): {geometric_mean(ratios):.2f}x")
    print(f"\n{LEGEND}")


def _prepare(name: str, options: argparse.Namespace) -> Workload:
    source = wild_models.load(name, options.data)
    samples = wild_models.evaluation(name, options.data, options.samples)
    float_model = qkit.load(source)
    float_file = peers.float_file(name, models.with_shapes_of(source, data.each_sample(samples)[0]))
    files, int8_models = [], []
    for draw in islice(wild_models.calibration(name, options.data), options.draws):
        files.append(quantizers.int8_file(quantizers.MIN_MAX, float_file, draw))
        int8_models.append(qkit.quantize(float_model, draw, **dict(options.option)))
    return Workload(NETWORKS[name].title, samples, float_file, files, int8_models)


def _accuracy_row(workload: Workload, target: str) -> list[str]:
    reference = peers.onnxruntime_session(workload.float_file, 1)
    expected = sessions.all_outputs(reference, workload.samples)
    sqnrs: dict[str, list[float]] = {QKIT: [], INT8: [], EXACT: []}
    for draw in range(len(workload.int8_models)):
        for runtime, session in workload.start(draw, target, 1).items():
            pairs = zip(expected, sessions.all_outputs(session, workload.samples), strict=True)
            sqnrs[runtime].append(min(metrics.sqnr(*pair) for pair in pairs))
    return [
        workload.title,
        *(f"{fmean(by_draw):.1f}" for by_draw in sqnrs.values()),
        _span(sqnrs[QKIT], digits=1),
        f"{fmean(model.int8_share for model in workload.int8_models):.1%}",
    ]


def _race(workload: Workload, target: str, threads: int, rounds: int) -> tuple[float, list[str]]:
    runtimes = workload.start(0, target, threads)
    runtimes[FLOAT] = peers.onnxruntime_session(workload.float_file, threads)
    in_order = {name: runtimes[name] for name in (QKIT, FLOAT, INT8, EXACT)}
    contenders = sessions.contenders(in_order, data.each_sample(workload.samples)[0])
    ours, *theirs = timing.race(contenders, rounds).values()
    fastest = min(theirs, key=ours.speed_over)
    speed = ours.speed_over(fastest)
    milliseconds = (f"{times.median * 1e3:.2f}" for times in (ours, *theirs))
    by_round = _span(fastest.ratios(ours), digits=2)
    return speed, [workload.title, str(threads), *milliseconds, f"{speed:.2f}x", by_round]


def _span(values: Sequence[float], digits: int) -> str:
    return f"{min(values):.{digits}f} to {max(values):.{digits}f}"
