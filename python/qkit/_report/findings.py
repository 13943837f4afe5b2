"""What a report's figures mean, and what to try."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from qkit._report.formatting import percent, with_unit
from qkit._report.records import Layer

_WORST_LAYERS = 3
_LOST_SQNR = 6.0  # The error is half the size of the signal: about one bit is left.
_HEAVY_CLIPPING = 0.01
_FLOAT_SQNR = 100.0  # Above this, an error is the float model's own rounding.

BUDGET_HINT = "With min_sqnr=, or metric= and max_drop=, qkit.quantize picks the layers to promote."


@dataclass(frozen=True)
class Finding:
    position: int  # Among the layers.
    name: str
    problem: str
    advice: str


def worst_layers(layers: Sequence[Layer]) -> list[Finding]:
    """Returns the layers that add the most error of their own, the worst first."""
    lossy = [(index, layer) for index, layer in enumerate(layers) if _is_lossy(layer)]
    lossy.sort(key=lambda entry: entry[1].own.sqnr)
    return [
        Finding(index, layer.name, f"{with_unit(layer.own.sqnr)} on its own", _advice(layer))
        for index, layer in lossy[:_WORST_LAYERS]
    ]


def lost_channels(layers: Sequence[Layer]) -> list[Finding]:
    return [
        Finding(
            index,
            layer.tensor,
            f"channel {layer.own.worst_channel} is at {with_unit(layer.own.worst_channel_sqnr)}",
            _advice(layer),
        )
        for index, layer in enumerate(layers)
        if loses_a_channel(layer)
    ]


def loses_a_channel(layer: Layer) -> bool:
    """A channel without signal has nothing to lose."""
    return -math.inf < layer.own.worst_channel_sqnr < _LOST_SQNR


def clips_heavily(layer: Layer) -> bool:
    return layer.clipped >= _HEAVY_CLIPPING


def reads_table(layer: Layer) -> bool:
    is_reduce = layer.ops.startswith(("gather_reduce", "sparse_lengths_reduce"))
    return is_reduce and layer.precision != "float"


def _is_lossy(layer: Layer) -> bool:
    limit = _FLOAT_SQNR if layer.precision == "binary" else math.inf
    return -math.inf < layer.own.sqnr < limit


def _advice(layer: Layer) -> str:
    if clips_heavily(layer):
        return (
            f"{percent(layer.clipped)} of its values are clipped: "
            "calibrate on data like these, or try clip='minmax'"
        )
    if reads_table(layer):
        more_bits = {"int2": "embedding_bits=4 or ", "int4": "embedding_bits=8 or "}
        return f"try {more_bits.get(layer.precision, '')}exclude={layer.name!r}"
    if layer.precision == "binary":
        return "its sums are exact, so ties or sign_of_zero flip the bits around it"
    remedies = [] if layer.precision.startswith("int16") else ["activation_bits=16"]
    if layer.precision == "int8/int4":
        remedies = ["weight_bits=8"]
    if layer.precision == "int16/int8":
        remedies.append("weight_bits=16")
    if layer.precision != "float" and layer.ops != "input":
        remedies.insert(0, f"exclude={layer.name!r}")
    return "try " + (" or ".join(remedies) or "excluding the layers that read it")
