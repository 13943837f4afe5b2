"""Speed on a GPU, beside cuDNN, cuBLASLt and PyTorch's embedding bags, interleaved in one run.

Times are the device's, after warm-up, with the inputs already there. qkit takes and gives what its
models state: ResNet-50 starts from f32 NCHW pictures, where cuDNN gets fp16 in channels-last.
"""

import argparse
import sys
from collections.abc import Callable, Iterator

import torch

from bench import data, models, report
from bench.binary_layers import Layer
from bench.gpu import clock, matches
from bench.gpu.matches import Match
from bench.options import positive_integer

BINARY_LAYERS = [Layer(64, 56), Layer(128, 28), Layer(256, 14), Layer(512, 7)]
COPIED_BYTES = 1 << 30
JOBS: dict[str, Callable[[argparse.Namespace], Iterator[Match]]] = {
    "resnet": lambda options: matches.resnet(models.load("resnet50", options.data), [1, 256]),
    "matmul": lambda _: matches.matmuls([4096, 8192]),
    "lookup": lambda _: matches.lookups(rows=3_000_000, bags=32768),
    "binary": lambda _: matches.binary_layers(BINARY_LAYERS, batch=64),
}


def add_options(parser: argparse.ArgumentParser) -> None:
    data.add_options(parser)
    parser.add_argument("--jobs", nargs="+", choices=list(JOBS), default=list(JOBS))
    parser.add_argument(
        "--rounds", type=positive_integer, default=9, help="bursts per contender (default: 9)"
    )


def run(options: argparse.Namespace) -> None:
    if not torch.cuda.is_available():
        sys.exit("error: PyTorch finds no GPU")
    report.print_setup("torch")
    print(f"GPU: {torch.cuda.get_device_name()}, which copies {_copy_rate():,.0f} GB/s")
    for job in options.jobs:
        rows = [row for match in JOBS[job](options) for row in _race(match, options.rounds)]
        report.print_table([job, "qkit, us", "rate", "peer", "peer, us", "qkit's speed"], rows)


def _copy_rate() -> float:
    """Counts the bytes that are read and those that are written."""
    source, copy = torch.ones(2, COPIED_BYTES, dtype=torch.uint8).cuda()
    (times,) = clock.race([lambda: copy.copy_(source)], rounds=3)
    return 2 * COPIED_BYTES / times.median / 1e9


def _race(match: Match, rounds: int) -> Iterator[list[str]]:
    ours, *theirs = clock.race([match.ours, *match.peers.values()], rounds)
    own = [
        match.title,
        f"{ours.median * 1e6:,.1f}",
        f"{match.work / ours.median:,.0f} {match.unit}",
    ]
    for peer, times in zip(match.peers, theirs, strict=True):
        yield [*own, peer, f"{times.median * 1e6:,.1f}", f"{ours.speed_over(times):.2f}x"]
