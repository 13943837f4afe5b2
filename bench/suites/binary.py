"""Binary layers beside the peers' int8 and fp32, and binarization beside eager PyTorch."""

import argparse
import math
import statistics
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

import qkit.torch
from bench import binary_contenders, eager_binarization, report, timing
from bench.binary_contenders import OPENVINO_BINARY, PEERS_FP32, PEERS_INT8, QKIT_BINARY, QKIT_INT8
from bench.binary_layers import Layer
from bench.options import add_race_options, positive_integer

LAYERS = {
    str(layer): layer
    for layer in (Layer(64, 56), Layer(128, 28), Layer(256, 14), Layer(512, 7), Layer(1024))
}
CONTENDERS = [QKIT_BINARY, QKIT_INT8, *PEERS_INT8, *PEERS_FP32, OPENVINO_BINARY]
# NNCF's test shapes, less the batch.
ACTIVATION_SHAPES = [(96, 112, 112), (192, 28, 28), (576, 14, 14)]
# A call at a large batch outlasts many bursts.
LARGE_BATCH_ROUNDS = 2
# Eager PyTorch sums in f32. This is relative to the typical size of a sum.
SUM_TOLERANCE = 1e-3

LEGEND = """\
layers   Every contender takes f32 and gives f32, so its time includes binarizing and packing, or
         quantizing. The binary ones gave the bytes of an integer oracle. The peers' int8 is their
         fastest mode, which may saturate.
form     Each contender's fastest layout of input and output. With a *, an int8 peer was faster
         scaling its sums straight to f32 than rounding them to 8 bits first.
vs       The fastest peer's median time over qkit binary's: above 1, qkit is faster.
NCHW     The same for qkit binary with NCHW edges. The peers keep their fastest form.
plain    The formula as a torch.autograd.Function, term by term.
tuned    The same with no temporaries, through the fused gradients of hardtanh and threshold."""

Binarizer = Callable[[Tensor, Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Race:
    """Median seconds per call, by contender and form."""

    layer: Layer
    seconds: dict[str, dict[str, float]]

    def fastest(self, *contenders: str) -> float:
        return min(min(self.seconds[contender].values()) for contender in contenders)

    def describe(self, contender: str) -> str:
        if contender not in self.seconds:
            return "-"
        form, seconds = min(self.seconds[contender].items(), key=lambda item: item[1])
        return f"{seconds * 1e6:.1f} {form:5}"


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--layers", nargs="*", choices=list(LAYERS), default=list(LAYERS))
    parser.add_argument(
        "--batches",
        nargs="*",
        type=positive_integer,
        default=[1, 32],
        help="of the activations to binarize (default: 1 32)",
    )
    add_race_options(parser, rounds=11, threads=[1])


def run(options: argparse.Namespace) -> None:
    report.print_setup("onnxruntime", "openvino", "torch")
    print()
    for threads in options.threads:
        on_threads = f"{threads} thread{'s' if threads > 1 else ''}"
        if options.layers:
            print(f"Layers, batch 1, {on_threads}, µs and form", flush=True)
            _report_layers([_race(LAYERS[name], threads, options) for name in options.layers])
        if options.batches:
            print(f"Binarizing activations, forward and backward, {on_threads}, ms", flush=True)
            _report_binarization(threads, options)
    print(LEGEND)


def _race(layer: Layer, threads: int, options: argparse.Namespace) -> Race:
    contenders = binary_contenders.start(layer, options.target, threads)
    seconds: dict[str, dict[str, float]] = {}
    for (name, form), times in timing.race(contenders, options.rounds, timing.SHORT_CALLS).items():
        seconds.setdefault(name, {})[form] = times.median
    return Race(layer, seconds)


def _report_layers(races: Sequence[Race]) -> None:
    report.print_table(
        ["layer", *CONTENDERS],
        [[str(race.layer), *map(race.describe, CONTENDERS)] for race in races],
    )

    rows, speeds = [], []
    for race in races:
        best, nchw = race.fastest(QKIT_BINARY), race.seconds[QKIT_BINARY][race.layer.layouts[0]]
        peers = race.fastest(*PEERS_INT8), race.fastest(*PEERS_FP32)
        speeds.append([theirs / ours for ours in (best, nchw) for theirs in peers])
        rates = [f"{race.layer.multiplies / seconds / 1e9:.0f}" for seconds in (best, *peers)]
        ratios = _ratios(speeds[-1])
        rows.append([str(race.layer), *rates, *ratios[:2], f"{nchw * 1e6:.1f}", *ratios[2:]])
    means = _geometric_means(speeds)
    rows.append(["geometric mean", "", "", "", *means[:2], "", *means[2:]])
    rows.append(["target", "", "", "", "4x", "8x", "", "", ""])
    rate_columns = ["binary GMAC/s", "peer int8 GMAC/s", "peer fp32 GMAC/s"]
    versus = ["vs int8", "vs fp32"]
    report.print_table(["layer", *rate_columns, *versus, "NCHW µs", *versus], rows)


def _report_binarization(threads: int, options: argparse.Namespace) -> None:
    torch.set_num_threads(threads)
    rows, speeds = [], []
    for batch in options.batches:
        rounds = options.rounds if batch == 1 else min(options.rounds, LARGE_BATCH_ROUNDS)
        for shape in ACTIVATION_SHAPES:
            ours, *eager = _race_binarizers((batch, *shape), rounds)
            speeds.append([theirs / ours for theirs in eager])
            times = [f"{seconds * 1e3:.2f}" for seconds in (ours, *eager)]
            rows.append(["x".join(map(str, (batch, *shape))), *times, *_ratios(speeds[-1])])
    rows.append(["geometric mean", "", "", "", *_geometric_means(speeds)])
    rows.append(["target", "", "", "", "3x", "3x"])
    report.print_table(["shape", "qkit", "plain", "tuned", "vs plain", "vs tuned"], rows)


def _race_binarizers(shape: tuple[int, ...], rounds: int) -> list[float]:
    torch.manual_seed(0)
    x, gradient = torch.randn(shape), torch.randn(shape)
    scale, thresholds = torch.tensor([0.75]), torch.rand(1, shape[1], 1, 1) * 2 - 1
    inputs = [tensor.requires_grad_() for tensor in (x, scale, thresholds)]

    def step(binarize: Binarizer) -> list[Tensor]:
        y = binarize(*inputs)
        return [y, *torch.autograd.grad(y, inputs, gradient)]

    ours = partial(step, qkit.torch.binarize_activations)
    eager = {
        "plain": partial(step, eager_binarization.Plain.apply),
        "tuned": partial(step, eager_binarization.Tuned.apply),
    }
    for theirs in eager.values():
        _require_agreement(ours(), theirs(), shape)
    timings = timing.race({"qkit": ours, **eager}, rounds, timing.SHORT_CALLS)
    return [times.median for times in timings.values()]


def _require_agreement(ours: list[Tensor], theirs: list[Tensor], shape: tuple[int, ...]) -> None:
    names = ["result", "input gradient", "scale gradient", "thresholds gradient"]
    for name, our, their in zip(names, ours, theirs, strict=True):
        terms = math.prod(shape) // our.numel()
        tolerance = 0 if terms == 1 else SUM_TOLERANCE * math.sqrt(terms)
        if our.shape != their.shape or not (our - their).abs_().max() <= tolerance:
            sys.exit(f"error: qkit and eager PyTorch differ in the {name} at {shape}")


def _ratios(speeds: Sequence[float]) -> list[str]:
    return [f"{speed:.2f}x" for speed in speeds]


def _geometric_means(rows: Sequence[Sequence[float]]) -> list[str]:
    return _ratios([statistics.geometric_mean(column) for column in zip(*rows, strict=True)])
