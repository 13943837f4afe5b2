"""Speed on a GPU, beside cuDNN, cuBLASLt and PyTorch, interleaved in one run.

Times are the device's, after warm-up, with the inputs already there. Each peer replays a CUDA
graph. qkit takes and gives what its models state: ResNet-50 starts from f32 NCHW pictures and BERT
from f32 embeddings, where the peers get fp16, and cuDNN channels-last. A lookup of qkit's checks
its indices, so each call waits for the device, and that wait counts.

BERT has random weights, and so has ResNet-50 without a data folder. Both are quantized with
promote=False, bias_correction=False and error_feedback=False.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import onnx
import torch

from bench import data, models, report, timing
from bench.binary_layers import Layer
from bench.gpu import matches, networks
from bench.gpu.clock import DeviceClock
from bench.gpu.matches import Match, Target
from bench.options import positive_integer

BINARY_LAYERS = [Layer(64, 56), Layer(128, 28), Layer(256, 14), Layer(512, 7)]
COPIED_BYTES = 1 << 30
JOBS: dict[str, Callable[[argparse.Namespace], Iterator[Match]]] = {
    "resnet": lambda options: matches.resnet(_target(options), _resnet50(options.data), [1, 256]),
    "bert": lambda options: matches.encoder(_target(options), [1, 32], tokens=128),
    "matmul": lambda options: matches.matmuls(_target(options), [4096, 8192]),
    "lookup": lambda options: matches.lookups(
        _target(options), rows=10_000_000, bag_counts=[32768, 262144]
    ),
    "binary": lambda options: matches.binary_layers(_target(options), BINARY_LAYERS, batch=64),
}


def add_options(parser: argparse.ArgumentParser) -> None:
    data.add_options(parser)
    parser.add_argument("--target", choices=["cuda", "cuda-sm90"], default="cuda")
    parser.add_argument("--tune", type=positive_integer, metavar="TRIALS", help="tune qkit first")
    parser.add_argument("--jobs", nargs="+", choices=list(JOBS), default=list(JOBS))
    parser.add_argument(
        "--rounds", type=positive_integer, default=9, help="bursts per contender (default: 9)"
    )


def run(options: argparse.Namespace) -> None:
    if not torch.cuda.is_available():
        sys.exit("error: PyTorch finds no GPU")
    report.print_setup("torch")
    copy_rate = _copy_rate()
    print(f"GPU: {torch.cuda.get_device_name()}, which copies {copy_rate:,.0f} GB/s")
    for job in options.jobs:
        rows = [
            row for match in JOBS[job](options) for row in _race(match, options.rounds, copy_rate)
        ]
        report.print_table([job, "qkit, us", "rate", "peer", "peer, us", "qkit's speed"], rows)


def _target(options: argparse.Namespace) -> Target:
    return Target(options.target, options.tune)


def _resnet50(folder: Path | None) -> onnx.ModelProto:
    return networks.resnet50() if folder is None else models.load("resnet50", folder)


def _copy_rate() -> float:
    """Counts the bytes that are read and those that are written."""
    source, copy = torch.randn(2, COPIED_BYTES // 4, device="cuda")
    (times,) = timing.race({"copy": lambda: copy.copy_(source)}, 3, DeviceClock()).values()
    return 2 * COPIED_BYTES / times.median / 1e9


def _race(match: Match, rounds: int, copy_rate: float) -> Iterator[list[str]]:
    theirs = timing.race({"qkit": match.ours, **match.peers}, rounds, DeviceClock())
    ours = theirs.pop("qkit")
    rate = match.work / ours.median
    share = f", {rate / copy_rate:.0%} of a copy" if match.unit == "GB/s" else ""
    own = [match.title, f"{ours.median * 1e6:,.1f}", f"{rate:,.0f} {match.unit}{share}"]
    for peer, times in theirs.items():
        yield [*own, peer, f"{times.median * 1e6:,.1f}", f"{ours.speed_over(times):.2f}x"]
