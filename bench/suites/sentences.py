"""Accuracy and latency of all-MiniLM-L6-v2, beside the int8 of ONNX Runtime and OpenVINO.

The sentences are from Python's manual. The models that race are those of the first calibration
draw, on batches with no padding. The peers' files are cached under build/bench.
"""

import argparse
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

import qkit
from bench import encoder, encoder_peers, random_encoder, report, runners, timing
from bench.data import Feed, Floats
from bench.encoder_peers import FLOAT, Peer
from bench.options import PLAIN, add_accuracy_options, add_quick_options, add_race_options

SHAPES = [(1, 32), (1, 128), (8, 64)]
QUICK_SENTENCES = 4
LEGEND = f"""\
cosine          Between a sentence's mean-pooled embedding and ONNX Runtime's float one. Sentences
                are padded to {encoder.PADDED_LENGTH} tokens, and none of them calibrated.
{encoder_peers.LEGEND}
speed           The fastest peer's time over qkit's: the median of the rounds."""


@dataclass(frozen=True)
class Contenders:
    ours: dict[str, qkit.Model]
    peers: dict[str, Peer]
    make_feed: Callable[[int, int], Feed]  # Takes the batch and the length.


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--folder",
        type=Path,
        metavar="DIR",
        help=f"holds model.onnx and tokenizer.json (default: download {encoder.REPOSITORY})",
    )
    parser.add_argument(
        "--shapes", nargs="+", type=_shape, default=SHAPES, metavar="BATCHxLENGTH", help="to race"
    )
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
    contenders = _prepare_quickly(options) if options.quick else _prepare(options)
    if options.only_prepare:
        return
    if options.also:
        contenders.ours[options.also.stem] = qkit.load(options.also)
    for name, model in contenders.ours.items():
        print(f"{name}: {model.int8_share:.1%} of the multiplies in int8")

    rows = []
    for threads in options.threads:
        ours = [qkit.Session(model, options.target, threads) for model in contenders.ours.values()]
        for shape in options.shapes:
            theirs = [peer.start(peer.file, threads, shape) for peer in contenders.peers.values()]
            cells = _race(ours, theirs, contenders.make_feed(*shape), options.rounds)
            rows.append(["{} x {}".format(*shape), str(threads), *cells])
    speeds = (f"speed of {name}" for name in contenders.ours)
    report.print_table(["ms", "threads", *contenders.ours, *contenders.peers, *speeds], rows)
    print(LEGEND)


def _shape(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9]\d*)x([1-9]\d*)", text)):
        raise argparse.ArgumentTypeError(f"expected a shape such as 8x64, got {text!r}")
    return int(match[1]), int(match[2])


def _prepare(options: argparse.Namespace) -> Contenders:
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

    return Contenders({"qkit": int8_models[0]}, peers, make_feed)


def _prepare_quickly(options: argparse.Namespace) -> Contenders:
    source = random_encoder.file()
    calibration = random_encoder.tokens(QUICK_SENTENCES, encoder.PADDED_LENGTH, seed=1)
    peers = encoder_peers.prepare(source, calibration)
    del peers[FLOAT]
    model = qkit.quantize(source, calibration, **(PLAIN | dict(options.option)))
    return Contenders({"qkit": model}, peers, random_encoder.tokens)


def _print_cosines(
    int8_models: list[qkit.Model], peers: dict[str, Peer], samples: Feed, target: str
) -> None:
    def embed(session: Any) -> Floats:
        (states,) = runners.all_outputs(session, samples)
        return encoder.embeddings(states, samples)

    shape = 1, encoder.PADDED_LENGTH
    theirs = {name: embed(peer.start(peer.file, 1, shape)) for name, peer in peers.items()}
    expected = theirs.pop(FLOAT)
    ours = np.stack([embed(qkit.Session(model, target)) for model in int8_models])
    rows = []
    for name, embeddings in {"qkit": ours, **theirs}.items():
        cosines = np.sum(embeddings * expected, axis=-1)
        rows.append([name, f"{cosines.mean():.4f}", f"{cosines.min():.4f}"])
    report.print_table([f"cosine, {len(expected)} sentences", "mean", "least"], rows)


def _race(ours: list[qkit.Session], theirs: list[Any], feed: Feed, rounds: int) -> list[str]:
    times = timing.race_sessions([*ours, *theirs], feed, rounds)
    speeds = (min(map(own.speed_over, times[len(ours) :])) for own in times[: len(ours)])
    return [*(f"{each.median * 1e3:.2f}" for each in times), *(f"{x:.2f}x" for x in speeds)]
