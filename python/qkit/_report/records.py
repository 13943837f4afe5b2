"""The figures of a report, as plain data."""

from dataclasses import dataclass, field, fields
from typing import Any

from qkit import _native


@dataclass(frozen=True)
class Deviation:
    """How far a tensor is from the float model's, pooled over the samples."""

    sqnr: float  # dB; +inf without error, and -inf without signal.
    mean: float  # Of the absolute errors, as are the next two.
    least: float
    largest: float
    worst_channel: int  # Along the last axis.
    worst_channel_sqnr: float


@dataclass(frozen=True)
class Layer:
    """A tensor that both models have, and the steps that lead to it from the last such ones."""

    node: str
    tensor: str
    ops: str  # Such as "conv+minimum"; "input" for an input that is rounded.
    precision: str
    reason: str  # Why it is not int8, or not packed though it looks binary; or empty.
    kernel: str
    seconds: float  # For one sample, on one thread.
    multiplies: int
    headroom: float | None  # Bits between the largest possible sum and the accumulator's limit.
    own: Deviation  # Given the float model's inputs.
    total: Deviation  # With what it inherits.
    clip_range: tuple[float, float] | None  # Of its codes.
    clipped: float  # The share of the float values outside that range.
    histogram_range: tuple[float, float]
    histogram: list[int]  # Those values, after any equalization, in equal bins.

    @property
    def name(self) -> str:
        """The node's name, or the tensor's where there is no node, as for an input."""
        return self.node or self.tensor


@dataclass(frozen=True)
class Score:
    """A measure of the task itself, for both models."""

    name: str  # "accuracy" or "metric".
    original: float
    quantized: float


@dataclass(frozen=True)
class Sample:
    """How one sample fares at its worst output."""

    index: int  # Among the samples, from 0.
    name: str  # The file of a picture, or empty.
    sqnr: float
    # With labels, and one class for each sample: the right one, and those that the models pick.
    label: int | None = None
    original: int | None = None
    quantized: int | None = None


@dataclass(frozen=True)
class Advice:
    """A change to the call of `quantize`, and what came of trying it."""

    change: str  # Such as "exclude='conv3'".
    gain: float  # In dB, at the worst output.
    int8_share: float  # Of the model that it gave.


@dataclass(frozen=True)
class Measurements:
    samples: int
    outputs: dict[str, Deviation]
    layers: list[Layer]  # In the order in which they run.
    scores: list[Score] = field(default_factory=list)
    worst_samples: list[Sample] = field(default_factory=list)  # The worst first.
    advice: list[Advice] = field(default_factory=list)  # All that was tried, the best first.


def to_deviation(source: _native.Deviation) -> Deviation:
    return Deviation(**_fields_of(Deviation, source))


def to_layer(source: _native.LayerComparison) -> Layer:
    values = _fields_of(Layer, source)
    values.update(own=to_deviation(source.own), total=to_deviation(source.total))
    return Layer(**values)


def _fields_of(kind: type[Deviation | Layer], source: object) -> dict[str, Any]:
    return {it.name: getattr(source, it.name) for it in fields(kind)}
