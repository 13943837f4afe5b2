"""A report for a terminal."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Sequence

from qkit._report import findings, formatting
from qkit._report.records import Layer, Measurements
from qkit._summary import NOT_PACKED
from qkit._terminal import elided, printable, table

_WIDTH = 120
_HEADINGS = (
    *("ops", "precision", "kernel", "own dB", "total dB"),
    *("channel dB", "clipped", "headroom", "us"),
)
_ALIGNMENTS = "<<<>>>>>>"
_OPS_WIDTH = _KERNEL_WIDTH = 14
_LEAST_NAME_WIDTH = 12
_LEGEND = (
    "SQNR is a layer's own given the float model's inputs, total with what it inherits, and that "
    "of its worst channel. Headroom is in bits, and time is for one sample on one thread."
)


def render(report: Measurements) -> str:
    outputs = [
        f"{name}: {formatting.with_unit(deviation.sqnr)}, mean error {deviation.mean:.3g}, "
        f"largest {deviation.largest:.3g}"
        for name, deviation in report.outputs.items()
    ]
    scores = [
        "{}: {} in float, {} quantized".format(score.name, *findings.describe_score(score))
        for score in report.scores
    ]
    worst = [*map(_sentence, findings.worst_layers(report.layers))]
    unpacked = [layer for layer in report.layers if layer.reason.startswith(NOT_PACKED)]
    others = [layer for layer in report.layers if not layer.reason.startswith(NOT_PACKED)]
    sections = [
        [*_table(report.layers), "", *textwrap.wrap(_LEGEND, _WIDTH)],
        _section("Not in int8", _reasons(others)),
        _section("Not packed", _reasons(unpacked)),
        _section(f"Outputs, over {formatting.counted(report.samples, 'sample')}", outputs),
        _section("The task", scores),
        _section("Worst samples", [*map(findings.describe_sample, report.worst_samples)]),
        _section("Worst layers", worst),
        _section("Lost channels", [*map(_sentence, findings.lost_channels(report.layers))]),
        _section("Advice, as tried on these samples", findings.describe_advice(report.advice)),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _table(layers: Sequence[Layer]) -> list[str]:
    """The names get the width that the figures leave."""
    rows = [_HEADINGS, *map(_row, layers)]
    room = max(_WIDTH - len(table(rows, _ALIGNMENTS)[0]) - 2, _LEAST_NAME_WIDTH)
    names = ["layer", *(elided(layer.name, room) for layer in layers)]
    return table([(name, *row) for name, row in zip(names, rows, strict=True)], "<" + _ALIGNMENTS)


def _row(layer: Layer) -> tuple[str, ...]:
    return (
        _abridge_ops(layer.ops),
        layer.precision,
        elided(layer.kernel, _KERNEL_WIDTH),
        formatting.decibels(layer.own.sqnr),
        formatting.decibels(layer.total.sqnr),
        formatting.decibels(layer.own.worst_channel_sqnr),
        formatting.percent(layer.clipped) if layer.clip_range else "",
        formatting.bits(layer.headroom),
        formatting.microseconds(layer.seconds),
    )


def _reasons(layers: Sequence[Layer]) -> list[str]:
    names = defaultdict(list)
    for layer in layers:
        if layer.reason:
            names[layer.reason].append(layer.name)
    return [f"{', '.join(names[reason])}: {reason}" for reason in names]


def _sentence(finding: findings.Finding) -> str:
    return f"{finding.name}: {finding.problem}"


def _section(title: str, items: Sequence[str]) -> list[str]:
    # Names stay whole, so that they can be pasted into `exclude`.
    wrapper = textwrap.TextWrapper(
        _WIDTH, "  ", "    ", break_long_words=False, break_on_hyphens=False
    )
    lines = [line for item in items for line in wrapper.wrap(printable(item))]
    return [f"{title}:", *lines] if lines else []


def _abridge_ops(ops: str) -> str:
    """A product in the middle of a long chain says more than its ends."""
    found = re.search(r"\+(attention|matmul)\b(\+)?", ops)
    if found and len(ops) > _OPS_WIDTH:
        return f"..{found[1]}{'..' if found[2] else ''}"
    return elided(ops, _OPS_WIDTH)
