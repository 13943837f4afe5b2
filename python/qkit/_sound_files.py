"""WAV files as data, for a model that takes the samples of one channel."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit._lazy_imports import IMPORTING
from qkit._native import Error, Port
from qkit._paths import reading
from qkit._ports import format_type


class SoundReader:
    """Reads files of one sample rate, which it does not change."""

    def __init__(self, inputs: Sequence[Port]) -> None:
        self._inputs = inputs
        self._rate = 0

    def read_frames(self, path: Path) -> list[NDArray[Any]]:
        """Returns batches of one: the whole sound, or its frames if the input has a fixed length.
        The last frame is filled with silence."""
        port = self._find_input(path)
        with IMPORTING:
            import soundfile

        with reading(path), path.open("rb") as file:
            try:
                channels, rate = soundfile.read(file, dtype="float32", always_2d=True)
            except soundfile.LibsndfileError as cause:
                raise ValueError(cause.error_string) from cause
        if not channels.size:
            raise Error(f"{path} holds no sound")
        self._rate = self._rate or rate
        if rate != self._rate:
            raise Error(f"{path} has {rate} samples a second, but an earlier file has {self._rate}")

        with np.errstate(all="ignore"):  # The calibrator reports what is not finite.
            sound = channels.mean(axis=1)
        if port.dtype == "int16":
            sound = (sound * 2**15).clip(-(2**15), 2**15 - 1).round().astype(np.int16)
        length = port.shape[-1] or len(sound)
        frames = np.pad(sound, (0, -len(sound) % length))
        return list(frames.reshape(-1, *[1] * (len(port.shape) - 1), length))

    def _find_input(self, path: Path) -> Port:
        (port, *others) = self._inputs
        if others or len(port.shape) < 2 or port.shape[1:-1] not in ([], [1]):
            taken = ", ".join(map(format_type, self._inputs))
            raise Error(
                f"{path}: a sound is for a model with one input, of shape [batch, time] or "
                f"[batch, 1, time], but this one takes {taken}"
            )
        return port
