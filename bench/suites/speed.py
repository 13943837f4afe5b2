"""Latency at batch 1 beside ONNX Runtime and OpenVINO, interleaved in one run."""

import argparse
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import qkit
from bench import data, exactness, metrics, models, peers, quantizers, report, runners, timing
from bench.data import Floats
from bench.options import add_race_options, positive_integer
from bench.runners import Runner

LEGEND = """\
speed    The fastest peer's median time over this one's: above 1 is faster than every peer.
SQNR     Of the logits, against ONNX Runtime's fp32, on pictures that did not calibrate.
exact    qkit: the output has the bytes of the reference interpreter's, on one picture.
         A peer: in the same configuration, one convolution of bright u8 inputs and full-range s8
         weights equals an integer oracle. If not, the share of that probe's outputs that differ.
compile  Creating the session and its first run, less a steady run."""


@dataclass(frozen=True)
class Workload:
    """One network in every contender's form."""

    float_model: qkit.Model
    int8_model: qkit.Model
    peer_float_file: Path
    peer_int8_file: Path
    pictures: Floats
    float_logits: Floats
    # What the interpreter makes of the first picture with int8_model, unless that was skipped.
    reference_logits: Floats | None


@dataclass(frozen=True)
class Contender:
    name: str
    runner: Runner
    is_peer: bool
    exact: str
    seconds_to_first_output: float


def add_options(parser: argparse.ArgumentParser) -> None:
    data.add_options(parser)
    names = list(models.HUB_MODELS)
    parser.add_argument("--models", nargs="+", choices=names, default=names)
    add_race_options(parser, rounds=7)
    parser.add_argument(
        "--samples", type=positive_integer, default=16, help="pictures for SQNR (default: 16)"
    )
    parser.add_argument(
        "--no-reference", action="store_true", help="skip the slow check against the interpreter"
    )


def run(options: argparse.Namespace) -> None:
    report.print_setup("onnxruntime", "openvino")
    try:
        samples = data.imagenet(options.data, options.samples)
        print(f"Pictures: ImageNet, {len(samples.evaluation)} for SQNR\n")
    except data.UnavailableError as reason:
        samples = data.synthetic_pictures(options.samples)
        print(f"Pictures: synthetic, so SQNR is only a rough guide, because {reason}\n")

    for name in options.models:
        workload = _prepare(name, samples, options)
        for threads in options.threads:
            print(f"{name}, batch 1, {threads} thread{'s' if threads > 1 else ''}", flush=True)
            contenders = [
                *(_start_qkit(workload, int8, options.target, threads) for int8 in (False, True)),
                *(_start_peer(workload, peer, threads) for peer in peers.PEERS),
            ]
            _race(workload, contenders, options.rounds)
    print(LEGEND)


def _prepare(name: str, samples: data.Samples, options: argparse.Namespace) -> Workload:
    source = models.load(name, options.data)
    float_model = qkit.load(source)
    timing.wait_until_idle()
    start = time.perf_counter()
    statistics = qkit.calibrate(float_model, samples.calibration)
    calibrated = time.perf_counter()
    int8_model = qkit.quantize(float_model, statistics)
    print(
        f"{name}: qkit calibrates on {len(samples.calibration)} pictures in "
        f"{calibrated - start:.1f} s, quantizes in {time.perf_counter() - calibrated:.1f} s, "
        f"and does {int8_model.int8_share:.1%} of the multiplies in int8\n",
        flush=True,
    )

    reference_logits = None
    if not options.no_reference:
        interpreter = runners.from_session(qkit.Session(int8_model, target="reference"))
        reference_logits = interpreter(samples.evaluation[:1])

    peer_float_file = peers.float_file(name, source)
    float_peer = peers.start_onnxruntime(peer_float_file, max(options.threads))
    return Workload(
        float_model=float_model,
        int8_model=int8_model,
        peer_float_file=peer_float_file,
        # OpenVINO runs this file too, as fast as one from its own quantizer, NNCF.
        peer_int8_file=quantizers.int8_file(
            quantizers.MIN_MAX, peer_float_file, samples.calibration
        ),
        pictures=samples.evaluation,
        float_logits=runners.run_each(float_peer, samples.evaluation),
        reference_logits=reference_logits,
    )


def _start_qkit(workload: Workload, is_int8: bool, target: str, threads: int) -> Contender:
    model = workload.int8_model if is_int8 else workload.float_model
    timing.wait_until_idle()
    start = time.perf_counter()
    session = qkit.Session(model, target=target, threads=threads)
    runner = runners.from_session(session)
    logits = runner(workload.pictures[:1])
    elapsed = time.perf_counter() - start

    if not is_int8:
        exact = "-"
    elif workload.reference_logits is None:
        exact = "not checked"
    else:
        exact = "yes" if logits.tobytes() == workload.reference_logits.tobytes() else "no"
    name = f"qkit {'int8' if is_int8 else 'fp32'} ({session.target})"
    return Contender(name, runner, is_peer=False, exact=exact, seconds_to_first_output=elapsed)


def _start_peer(workload: Workload, peer: peers.Peer, threads: int) -> Contender:
    model = workload.peer_int8_file if peer.is_int8 else workload.peer_float_file
    timing.wait_until_idle()
    start = time.perf_counter()
    runner = peer.start(model, threads)
    runner(workload.pictures[:1])
    elapsed = time.perf_counter() - start

    exact = "-"
    if peer.is_int8:
        wrong = exactness.share_of_wrong_outputs(peer, threads)
        exact = f"no ({wrong:.1%})" if wrong else "yes"
    return Contender(peer.name, runner, is_peer=True, exact=exact, seconds_to_first_output=elapsed)


def _race(workload: Workload, contenders: list[Contender], rounds: int) -> None:
    calls = [partial(contender.runner, workload.pictures[:1]) for contender in contenders]
    results = list(zip(contenders, timing.interleave(calls, rounds), strict=True))
    fastest_peer = min(times.median for contender, times in results if contender.is_peer)
    rows = []
    for contender, times in results:
        logits = runners.run_each(contender.runner, workload.pictures)
        rows.append(
            [
                contender.name,
                f"{times.median * 1000:.2f}",
                f"{times.best * 1000:.2f}",
                f"{fastest_peer / times.median:.2f}x",
                f"{metrics.sqnr(workload.float_logits, logits):.1f}",
                contender.exact,
                f"{contender.seconds_to_first_output - times.median:.2f}",
            ]
        )
    header = ["runtime", "median ms", "best ms", "speed", "SQNR dB", "exact", "compile s"]
    report.print_table(header, rows)
