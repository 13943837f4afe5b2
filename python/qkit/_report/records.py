"""The figures of a report, as plain data."""

from dataclasses import dataclass, fields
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
class Measurements:
    samples: int
    outputs: dict[str, Deviation]
    layers: list[Layer]  # In the order in which they run.


def to_deviation(source: _native.Deviation) -> Deviation:
    return Deviation(**_fields_of(Deviation, source))


def to_layer(source: _native.LayerComparison) -> Layer:
    values = _fields_of(Layer, source)
    values.update(own=to_deviation(source.own), total=to_deviation(source.total))
    return Layer(**values)


def _fields_of(kind: type[Deviation | Layer], source: object) -> dict[str, Any]:
    return {field.name: getattr(source, field.name) for field in fields(kind)}
