"""What a report's figures mean."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from qkit._report.formatting import percent, with_unit
from qkit._report.records import Advice, Layer, Sample, Score

_WORST_LAYERS = 3
_LOST_SQNR = 6.0  # The error is half the size of the signal: about one bit is left.
_HEAVY_CLIPPING = 0.01
_FLOAT_SQNR = 100.0  # Above this, an error is the float model's own rounding.

_LEAST_GAIN = 1.0
_BUDGET_HINT = (
    "With min_sqnr=, or metric= and max_drop=, qkit.quantize picks the layers to promote."
)


@dataclass(frozen=True)
class Finding:
    position: int  # Among the layers.
    name: str
    problem: str


def worst_layers(layers: Sequence[Layer]) -> list[Finding]:
    """Returns the layers that add the most error of their own, the worst first."""
    lossy = [(index, layer) for index, layer in enumerate(layers) if _is_lossy(layer)]
    lossy.sort(key=lambda entry: entry[1].own.sqnr)
    return [
        Finding(index, layer.name, f"{with_unit(layer.own.sqnr)} on its own{_explain(layer)}")
        for index, layer in lossy[:_WORST_LAYERS]
    ]


def lost_channels(layers: Sequence[Layer]) -> list[Finding]:
    return [
        Finding(
            index,
            layer.tensor,
            f"channel {layer.own.worst_channel} is at {with_unit(layer.own.worst_channel_sqnr)}",
        )
        for index, layer in enumerate(layers)
        if loses_a_channel(layer)
    ]


def loses_a_channel(layer: Layer) -> bool:
    """A channel without signal has nothing to lose."""
    return -math.inf < layer.own.worst_channel_sqnr < _LOST_SQNR


def clips_heavily(layer: Layer) -> bool:
    return layer.clipped >= _HEAVY_CLIPPING


def is_lookup(ops: str) -> bool:
    return ops.startswith(("gather_reduce", "sparse_lengths_reduce"))


def _is_lossy(layer: Layer) -> bool:
    limit = _FLOAT_SQNR if layer.precision == "binary" else math.inf
    return -math.inf < layer.own.sqnr < limit


def _explain(layer: Layer) -> str:
    if clips_heavily(layer):
        return f"; {percent(layer.clipped)} of its values are clipped"
    if layer.precision == "binary":
        return "; its sums are exact, so ties or sign_of_zero flip the bits around it"
    return ""


def describe_advice(advice: Sequence[Advice]) -> list[str]:
    lines = [
        f"{it.change}: {it.gain:+.1f} dB, with {it.int8_share:.0%} of the multiplies in int8"
        for it in advice
        if it.gain >= _LEAST_GAIN
    ]
    if idle := [it.change for it in advice if not it.gain >= _LEAST_GAIN]:
        lines.append(f"Under {_LEAST_GAIN:g} dB came of {'; '.join(idle)}.")
    return [*lines, _BUDGET_HINT] if lines else []


def describe_score(score: Score) -> tuple[str, str]:
    """Returns the float model's figure and the quantized one's."""
    form = ".2%" if score.name == "accuracy" else ".6g"
    return format(score.original, form), format(score.quantized, form)


def describe_sample(sample: Sample) -> str:
    name = f", {sample.name}" if sample.name else ""
    text = f"sample {sample.index}{name}: {with_unit(sample.sqnr)}"
    if sample.label is None:
        return text
    return (
        f"{text}; label {sample.label}, float picks {sample.original}, quantized {sample.quantized}"
    )
