"""Error of the int8 models beside those of ONNX Runtime and NNCF.

The peers' results are cached under build/bench, so a second run takes only qkit's time.
"""

import argparse
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import qkit
from bench import data, metrics, models, peers, quantizers, report, sessions
from bench.data import Floats, Labels
from bench.options import add_accuracy_options

# One model of visual wake words is enough. The others are for `bench quality`.
LEFT_OUT = ("vww-96", "efficientnet_b0", "mobilenetv3")
DEFAULT_MODELS = [name for name in models.NAMES if name not in LEFT_OUT]
# Every quantizer finds it easy, so it says little about any.
OUTSIDE_THE_MEAN = "mnist-8"
# The hardest to quantize. It gets a row with one scale per tensor, and more samples for top-1.
STUDIED_CLOSELY = "mobilenetv2"
CLOSE_STUDY_SAMPLES = 500

SQNR_HEADER = [
    "SQNR dB",
    "samples",
    "qkit",
    *(quantizer.name for quantizer in quantizers.ALL),
    "over ORT",
    "margin",
]
DETAIL_HEADER = [
    "qkit",
    "samples",
    "float top-1",
    "int8 top-1",
    "agreement",
    "int8 share",
    "quantize s",
    "float error",
]
LEGEND = f"""\
samples      Those that calibrate in each draw + those that evaluate. No sample does both.
SQNR         Of the int8 logits against ONNX Runtime's float ones, pooled, before any softmax.
ORT, NNCF    ONNX Runtime's quantizer, per channel, by each of its calibration methods, and NNCF
             with its defaults. Both run in ONNX Runtime's exact mode, where no sum saturates.
over ORT     qkit's SQNR less that of ONNX Runtime's best method for the model.
margin       qkit's SQNR less that of the best peer for the model.
agreement    How often int8 and float pick the same class.
int8 share   The share of the multiplies that are done in int8.
quantize s   The time of qkit.quantize, with calibration.
float error  The largest difference between qkit's float logits and ONNX Runtime's, as a share of
             the tolerance, {metrics.FLOAT_TOLERANCE:g} * max(1, the range of the sample's logits).
The int8 figures are means over calibration draws with no sample in common."""


@dataclass(frozen=True)
class Workload:
    """One network, its samples, and what the peers make of them."""

    float_model: qkit.Model
    draws: list[Floats]
    evaluation: Floats
    labels: Labels | None
    float_logits: Floats
    float_error: float
    sqnr_samples: int  # The first so many of `evaluation`.
    peer_sqnr: dict[str, float]


@dataclass(frozen=True)
class Result:
    """What qkit makes of a workload. Each list has one entry for each draw."""

    name: str
    workload: Workload
    logits: list[Floats]
    int8_shares: list[float]
    seconds: list[float]

    @property
    def sqnr(self) -> float:
        first = slice(self.workload.sqnr_samples)
        expected = self.workload.float_logits[first]
        return fmean(metrics.sqnr(expected, logits[first]) for logits in self.logits)

    def margin(self, rivals: Sequence[quantizers.Quantizer]) -> float:
        return self.sqnr - max(self.workload.peer_sqnr[rival.name] for rival in rivals)


def add_options(parser: argparse.ArgumentParser) -> None:
    data.add_options(parser)
    parser.add_argument("--models", nargs="+", choices=models.NAMES, default=DEFAULT_MODELS)
    add_accuracy_options(parser, samples=100)
    parser.add_argument(
        "--quick", action="store_true", help=f"treat {STUDIED_CLOSELY} like any other model"
    )


def run(options: argparse.Namespace) -> None:
    report.print_setup("onnxruntime", "nncf")
    keywords = dict(options.option)
    print(f"qkit.quantize: {keywords or 'the defaults'}; calibration draws: {options.draws}")
    results = []
    studied = None if options.quick else STUDIED_CLOSELY
    for name, workload in data.each_available(
        options.models,
        lambda it: _prepare(it, options, CLOSE_STUDY_SAMPLES if it == studied else 0),
    ):
        results.append(_measure(name, workload, keywords))
        if name == studied:
            per_tensor = keywords | {"per_channel": False}
            results.append(_measure(f"{name}, per_channel=False", workload, per_tensor))
    if results:
        report.print_table(SQNR_HEADER, list(map(_sqnr_row, results)))
        _print_margins(results)
        report.print_table(DETAIL_HEADER, list(map(_detail_row, results)))
        print(LEGEND)


def _prepare(name: str, options: argparse.Namespace, fewest_for_top1: int) -> Workload:
    samples = models.samples(name, options.data, max(options.samples, fewest_for_top1))
    draws = data.draws(samples.calibration)[: options.draws]
    source = models.load(name, options.data)

    float_file = peers.float_file(name, source)
    float_logits = peers.exact_logits(float_file, samples.evaluation)
    unseen, expected = samples.evaluation[: options.samples], float_logits[: options.samples]

    def peer_sqnr(quantizer: quantizers.Quantizer) -> float:
        files = (quantizers.int8_file(quantizer, float_file, draw) for draw in draws)
        return fmean(metrics.sqnr(expected, peers.exact_logits(file, unseen)) for file in files)

    float_model = qkit.load(source)
    return Workload(
        float_model=float_model,
        draws=draws,
        evaluation=samples.evaluation,
        labels=samples.labels,
        float_logits=float_logits,
        float_error=metrics.share_of_float_tolerance(expected, _logits(float_model, unseen)),
        sqnr_samples=len(unseen),
        peer_sqnr={quantizer.name: peer_sqnr(quantizer) for quantizer in quantizers.ALL},
    )


def _measure(name: str, workload: Workload, keywords: Mapping[str, Any]) -> Result:
    logits, int8_shares, seconds = [], [], []
    for draw in workload.draws:
        start = time.perf_counter()
        model = qkit.quantize(workload.float_model, draw, **keywords)
        seconds.append(time.perf_counter() - start)
        int8_shares.append(model.int8_share)
        logits.append(_logits(model, workload.evaluation))
    return Result(name, workload, logits, int8_shares, seconds)


def _logits(model: qkit.Model, samples: Floats) -> Floats:
    return sessions.logits(qkit.Session(model), samples)


def _sqnr_row(result: Result) -> list[str]:
    workload = result.workload
    return [
        result.name,
        f"{len(workload.draws[0])} + {workload.sqnr_samples}",
        f"{result.sqnr:.1f}",
        *(f"{sqnr:.1f}" for sqnr in workload.peer_sqnr.values()),
        f"{result.margin(quantizers.ONNXRUNTIME):+.1f}",
        f"{result.margin(quantizers.ALL):+.1f}",
    ]


def _print_margins(results: Sequence[Result]) -> None:
    margins = {
        result.name: result.margin(quantizers.ALL)
        for result in results
        if result.name in models.NAMES and result.name != OUTSIDE_THE_MEAN
    }
    if margins:
        print(f"Mean margin: {fmean(margins.values()):+.2f} dB, over {', '.join(margins)}")
        print(f"Least margin: {min(margins.values()):+.2f} dB")


def _detail_row(result: Result) -> list[str]:
    workload = result.workload

    def top1(runs: Sequence[Floats]) -> str:
        if workload.labels is None:
            return "-"
        return f"{fmean(metrics.top1_accuracy(workload.labels, logits) for logits in runs):.1%}"

    agreements = (metrics.top1_agreement(workload.float_logits, each) for each in result.logits)
    return [
        result.name,
        f"{len(workload.draws[0])} + {len(workload.evaluation)}",
        top1([workload.float_logits]),
        top1(result.logits),
        f"{fmean(agreements):.1%}",
        f"{fmean(result.int8_shares):.1%}",
        f"{fmean(result.seconds):.1f}",
        f"{workload.float_error:.1%}",
    ]
