"""What the quantizer measured of an output."""

from dataclasses import dataclass

from qkit import _native


@dataclass(frozen=True)
class Quality:
    """How near an output is to the float model's, in dB, before a final softmax or decision.

    Attributes:
        sqnr: The ratio of signal to error, over all samples together.
        part_sqnr: The same for its worst part, if it joins unlike ones, such as boxes and scores.
        sample_sqnr: What nine samples in ten reach.
        samples: How many were judged.
        optimistic: Whether the weights were fitted to those, since there were too few to spare.
    """

    sqnr: float
    part_sqnr: float
    sample_sqnr: float
    samples: int
    optimistic: bool

    def __str__(self) -> str:
        part = f" ({self.part_sqnr:.1f} in its worst part)" if self.part_sqnr < self.sqnr else ""
        kind = "fitted" if self.optimistic else "held-out"
        samples = f"{self.samples} {kind} sample{'s' * (self.samples > 1)}"
        doubt = "; this is optimistic, since too few could be spared" * self.optimistic
        return (
            f"{self.sqnr:.1f} dB{part} on {samples}, {self.sample_sqnr:.1f} on nine in ten{doubt}"
        )


def to_quality(native: _native.Quality) -> Quality:
    return Quality(
        native.sqnr, native.part_sqnr, native.sample_sqnr, native.samples, native.optimistic
    )
