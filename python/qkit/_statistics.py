"""What calibration learns about a model's tensors."""

import os
from collections.abc import Callable

from qkit import _native
from qkit._arguments import to_flag
from qkit._native import Error
from qkit._paths import StrPath, to_path

SUFFIX = ".qstats"


class Statistics:
    """The immutable result of `calibrate`, which `quantize` takes in place of data."""

    def __init__(self, handle: _native.Statistics) -> None:
        if not isinstance(handle, _native.Statistics):
            raise Error("Statistics are made by qkit.calibrate or qkit.Statistics.load")
        self._handle = handle

    @staticmethod
    def load(path: StrPath) -> "Statistics":
        """Reads a file that `save` wrote."""
        return Statistics(_native.Statistics.load(os.fsencode(to_path(path))))

    def save(self, path: StrPath, *, samples: bool = False) -> None:
        """Writes a file. If that fails, whatever was at `path` stays as it was.

        Only with `samples` does the file hold the calibration inputs that were kept. Without
        them, `quantize` needs `samples=` beside the statistics.
        """
        handle = self._handle if to_flag("samples", samples) else self._handle.without_samples()
        handle.save(os.fsencode(to_path(path)))

    def merge(self, other: "Statistics") -> "Statistics":
        """Returns the statistics of both sets of samples. The order does not matter."""
        if not isinstance(other, Statistics):
            raise Error(f"Statistics merge with Statistics, but got {type(other).__name__}")
        return Statistics(self._handle.merged(other._handle))

    @property
    def samples(self) -> int:
        """How many samples were observed."""
        return self._handle.samples

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """The least and the largest value seen in each tensor, by its name."""
        return self._handle.ranges

    def __reduce__(self) -> tuple[Callable[[bytes], "Statistics"], tuple[bytes]]:
        return _from_bytes, (self._handle.to_bytes(),)

    def __repr__(self) -> str:
        return f"<qkit.Statistics of {len(self.ranges)} tensors over {self.samples} samples>"


def _from_bytes(data: bytes) -> Statistics:
    return Statistics(_native.Statistics.from_bytes(data))
