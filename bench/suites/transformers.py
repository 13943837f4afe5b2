"""Accuracy and latency of transformer encoders, beside the int8 of ONNX Runtime and OpenVINO.

The models that race are those of the first calibration draw. The exported models and the peers'
files are cached under build/bench. The model `random` is all-MiniLM-L6-v2 with random weights,
which needs no download and no data.
"""

import argparse
import time
from statistics import fmean, geometric_mean

import numpy as np

import qkit
from bench import data, metrics, report, sessions, timing, transformer_peers
from bench.data import Floats
from bench.options import add_accuracy_options, add_quick_options, add_race_options
from bench.sessions import Session
from bench.transformer_models import MODELS, Workload
from bench.transformer_peers import FLOAT, Start

LEGEND = f"""\
dB              SQNR against ONNX Runtime's float, on samples that did not calibrate: of the logits,
                of a sentence's pooled embedding, or else of the last hidden states. For qkit, the
                mean of the draws, and the worst.
{transformer_peers.LEGEND}
speed           The fastest peer's time over qkit's: the median of the rounds. The peers are
                compiled for each shape, and qkit once."""


def add_options(parser: argparse.ArgumentParser) -> None:
    data.add_options(parser)
    real = [name for name in MODELS if name != "random"]
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=real)
    add_quick_options(parser, "and measure no accuracy")
    add_accuracy_options(parser, samples=500)
    add_race_options(parser, rounds=9)


def run(options: argparse.Namespace) -> None:
    report.print_setup(*transformer_peers.DISTRIBUTIONS)
    for name, workload in data.each_available(
        options.models, lambda name: MODELS[name](options.data, options.samples)
    ):
        peers = transformer_peers.prepare(workload)
        if options.only_prepare:
            continue
        start = time.process_time()
        draws = workload.draws[: 1 if options.quick else options.draws]
        ours = [qkit.quantize(workload.file, draw, **dict(options.option)) for draw in draws]
        seconds = (time.process_time() - start) / len(ours)
        share = fmean(model.int8_share for model in ours)
        print(f"Quantizing takes {seconds:.0f} CPU seconds; {share:.1%} of the multiplies are int8")
        if not options.quick:
            _print_accuracy(name, workload, ours, peers, options.target)
        # It takes several times as long as any int8.
        del peers[FLOAT]
        _print_speed(name, workload, ours[0], peers, options)
    print(LEGEND)


def _print_accuracy(
    name: str, workload: Workload, ours: list[qkit.Model], peers: dict[str, Start], target: str
) -> None:
    def score(session: Session) -> Floats:
        return np.stack([workload.score(session.run(None, feed)[0]) for feed in workload.unseen])

    scores = {peer: [score(start(0, None))] for peer, start in peers.items()}
    scores["qkit"] = [score(qkit.Session(model, target)) for model in ours]
    rows = []
    for contender, draws in scores.items():
        decibels = [metrics.sqnr(scores[FLOAT][0], draw) for draw in draws]
        rows.append([contender, f"{fmean(decibels):.1f}", f"{min(decibels):.1f}"])
        if workload.task:
            rows[-1].append(f"{100 * fmean(map(workload.task.measure, draws)):.2f}")
    task = [workload.task.name] if workload.task else []
    report.print_table([f"{name}, {len(workload.unseen)} samples", "dB", "worst", *task], rows)


def _print_speed(
    name: str,
    workload: Workload,
    model: qkit.Model,
    peers: dict[str, Start],
    options: argparse.Namespace,
) -> None:
    rows = []
    for threads in options.threads:
        session, speeds = qkit.Session(model, options.target, threads), []
        for shape, feed in workload.races.items():
            theirs = {peer: start(threads, feed) for peer, start in peers.items()}
            contenders = sessions.contenders({"qkit": session, **theirs}, feed)
            times = timing.race(contenders, options.rounds)
            speed = min(times["qkit"].speed_over(times[peer]) for peer in peers)
            if all(len(array) == 1 for array in feed.values()):
                speeds.append(speed)
            cells = (f"{each.median * 1e3:.2f}" for each in times.values())
            rows.append([shape, str(threads), *cells, f"{speed:.2f}x"])
        if len(speeds) > 1:
            mean = f"{geometric_mean(speeds):.2f}x"
            rows.append(["geometric mean at batch 1", str(threads), "", *[""] * len(peers), mean])
    report.print_table([f"{name}, ms", "threads", "qkit", *peers, "speed"], rows)
