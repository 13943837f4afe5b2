"""Latency of a QDQ file that ONNX Runtime quantized, in qkit and in ONNX Runtime's exact mode.

The weights have a scale for each channel and use all 8 bits, so they are not pair-safe. ONNX
Runtime's default mode may saturate on them, and is shown for context.
"""

import argparse
from pathlib import Path

import qkit
from bench import data, metrics, models, peers, quantizers, report, sessions, timing
from bench.data import Floats
from bench.options import add_race_options

CLOCK = timing.HostClock(burst_seconds=0.2)
SAMPLES = 16


def add_options(parser: argparse.ArgumentParser) -> None:
    data.add_options(parser)
    parser.add_argument("--model", choices=models.NAMES, default="resnet50")
    add_race_options(parser, rounds=15)


def run(options: argparse.Namespace) -> None:
    report.print_setup("onnxruntime")
    samples = models.samples(options.model, options.data, SAMPLES)
    float_file = peers.float_file(options.model, models.load(options.model, options.data))
    int8_file = quantizers.int8_file(quantizers.MIN_MAX, float_file, samples.calibration)
    model = qkit.load(int8_file)
    print(f"{options.model}: qkit does {model.int8_share:.0%} of the multiplies in int8")

    expected = peers.exact_logits(float_file, samples.evaluation)
    rows = []
    for threads in options.threads:
        session = qkit.Session(model, options.target, threads)
        rows += _race(session, int8_file, threads, options.rounds, samples.evaluation, expected)
    report.print_table(["Runtime", "Threads", "ms", "qkit's speed", "By round", "SQNR, dB"], rows)


def _race(
    session: qkit.Session, path: Path, threads: int, rounds: int, samples: Floats, expected: Floats
) -> list[list[str]]:
    runtimes: dict[str, sessions.Session] = {
        f"qkit, {session.target}": session,
        "ONNX Runtime, exact mode": peers.onnxruntime_session(path, threads, exact=True),
        "ONNX Runtime, default mode": peers.onnxruntime_session(path, threads),
    }
    feed = sessions.feed_of(session, samples[:1])
    timings = timing.race(sessions.contenders(runtimes, feed), rounds, CLOCK)

    ours, rows = next(iter(timings.values())), []
    for name, times in timings.items():
        sqnr = metrics.sqnr(expected, sessions.logits(runtimes[name], samples))
        ratios = times.ratios(ours)
        speed = [f"{times.median / ours.median:.2f}x", f"{min(ratios):.2f} to {max(ratios):.2f}"]
        cells = ["", ""] if times is ours else speed
        rows.append([name, str(threads), f"{times.median * 1e3:.2f}", *cells, f"{sqnr:.1f}"])
    return rows
