"""Accuracy and latency of all-MiniLM-L6-v2, beside the int8 of ONNX Runtime and OpenVINO.

The sentences are from Python's manual. The models that race are those of the first calibration
draw, on batches with no padding. The peers' files are cached under build/bench.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np

import qkit
from bench import encoder, encoder_peers, random_encoder, report, sessions, timing
from bench.data import Feed, Floats
from bench.encoder_peers import FLOAT, Start
from bench.options import (
    PLAIN,
    add_accuracy_options,
    add_quick_options,
    add_race_options,
    add_shapes_option,
)
from bench.sessions import Session

SHAPES = [(1, 32), (1, 128), (8, 64)]
QUICK_SENTENCES = 4
LEGEND = f"""\
cosine          Between a sentence's mean-pooled embedding and ONNX Runtime's float one. Sentences
                are padded to {encoder.PADDED_LENGTH} tokens, and none of them calibrated.
{encoder_peers.LEGEND}
speed           The fastest peer's time over qkit's: the median of the rounds."""


@dataclass(frozen=True)
class Workload:
    ours: dict[str, qkit.Model]
    peers: dict[str, Start]
    make_feed: Callable[[int, int], Feed]  # Takes the batch and the length.


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--folder",
        type=Path,
        metavar="DIR",
        help=f"holds model.onnx and tokenizer.json (default: download {encoder.REPOSITORY})",
    )
    add_shapes_option(parser, SHAPES)
    add_quick_options(parser, "use random weights and tokens, and promote no layer")
    parser.add_argument(
        "--also",
        type=Path,
        metavar="FILE.qkit",
        help="race this too, such as the trained model, whose promoted layers are slower",
    )
    add_accuracy_options(parser, samples=200)
    add_race_options(parser, rounds=15, threads=(1,))


def run(options: argparse.Namespace) -> None:
    report.print_setup(*encoder_peers.DISTRIBUTIONS)
    workload = _prepare_quickly(options) if options.quick else _prepare(options)
    if options.only_prepare:
        return
    if options.also:
        workload.ours[options.also.stem] = qkit.load(options.also)
    for name, model in workload.ours.items():
        print(f"{name}: {model.int8_share:.1%} of the multiplies in int8")

    rows = []
    for threads in options.threads:
        ours: dict[str, Session] = {
            name: qkit.Session(model, options.target, threads)
            for name, model in workload.ours.items()
        }
        for shape in options.shapes:
            theirs = {name: start(threads, shape) for name, start in workload.peers.items()}
            cells = _race(ours, theirs, workload.make_feed(*shape), options.rounds)
            rows.append(["{} x {}".format(*shape), str(threads), *cells])
    speeds = (f"speed of {name}" for name in workload.ours)
    report.print_table(["ms", "threads", *workload.ours, *workload.peers, *speeds], rows)
    print(LEGEND)


def _prepare(options: argparse.Namespace) -> Workload:
    source = encoder.file(encoder.MODEL, options.folder)
    tokenize = partial(encoder.tokenize, folder=options.folder)
    draws, unseen = encoder.sentences(options.samples)
    peers = encoder_peers.prepare(source, tokenize(draws[0]))
    float_model = qkit.load(source)
    int8_models = [
        qkit.quantize(float_model, tokenize(draw), **dict(options.option))
        for draw in draws[: options.draws]
    ]
    share = fmean(model.int8_share for model in int8_models)
    print(f"qkit calibrates on {len(draws[0])} sentences; its mean int8 share is {share:.1%}")
    _print_cosines(int8_models, peers, tokenize(unseen), options.target)

    def make_feed(batch: int, length: int) -> Feed:
        # A sentence has several tokens, so this many fill a row.
        texts = [" ".join(np.resize(np.roll(unseen, row), length)) for row in range(batch)]
        return tokenize(texts, length=length)

    return Workload({"qkit": int8_models[0]}, peers, make_feed)


def _prepare_quickly(options: argparse.Namespace) -> Workload:
    source = random_encoder.file()
    calibration = random_encoder.tokens(QUICK_SENTENCES, encoder.PADDED_LENGTH, seed=1)
    peers = encoder_peers.prepare(source, calibration)
    del peers[FLOAT]
    model = qkit.quantize(source, calibration, **(PLAIN | dict(options.option)))
    return Workload({"qkit": model}, peers, random_encoder.tokens)


def _print_cosines(
    int8_models: list[qkit.Model], peers: dict[str, Start], samples: Feed, target: str
) -> None:
    def embed(session: Session) -> Floats:
        (states,) = sessions.all_outputs(session, samples)
        return encoder.embeddings(states, samples)

    shape = 1, encoder.PADDED_LENGTH
    theirs = {name: embed(start(1, shape)) for name, start in peers.items()}
    expected = theirs.pop(FLOAT)
    ours = np.stack([embed(qkit.Session(model, target)) for model in int8_models])
    rows = []
    for name, embeddings in {"qkit": ours, **theirs}.items():
        cosines = np.sum(embeddings * expected, axis=-1)
        rows.append([name, f"{cosines.mean():.4f}", f"{cosines.min():.4f}"])
    report.print_table([f"cosine, {len(expected)} sentences", "mean", "least"], rows)


def _race(
    ours: dict[str, Session], theirs: dict[str, Session], feed: Feed, rounds: int
) -> list[str]:
    times = timing.race(sessions.contenders(ours | theirs, feed), rounds)
    speeds = (min(times[own].speed_over(times[peer]) for peer in theirs) for own in ours)
    return [
        *(f"{each.median * 1e3:.2f}" for each in times.values()),
        *(f"{x:.2f}x" for x in speeds),
    ]
