"""The work of each kernel of a run, as the emulated driver counts it."""

import ctypes
import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bench.data import UnavailableError

EMULATOR = Path(__file__).resolve().parents[2] / "build/dev/lib/libqkit-emulated-cuda.so"
SECTOR_BYTES = 32
WARP_THREADS = 32

# An instruction is of the first kind whose pattern its mnemonic has.
KINDS = {
    "matrix": r"^(wg)?mma\.",
    "shared": r"^ldmatrix|^(ld|st)\.shared",
    "move": r"^(mov|cvta|ld\.param)\.",
    "memory": r"^(ld|st|cp|atom|red|prefetch)\.",
    "control": r"^(bra|brx|ret|exit|bar|barrier|mbarrier|fence|griddepcontrol|setmaxnreg)\b",
    "float": r"\.b?f\d+",
    "integer": r"",
}


@dataclass(frozen=True)
class Counts:
    """test/Emulator/Counters.h describes the fields."""

    fields: Counter[str]
    mnemonics: Counter[str]

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.fields + other.fields, self.mnemonics + other.mnemonics)

    @property
    def instructions(self) -> int:
        return self.mnemonics.total()

    @property
    def kinds(self) -> Counter[str]:
        totals = Counter[str]()
        for mnemonic, count in self.mnemonics.items():
            totals[next(k for k, pattern in KINDS.items() if re.search(pattern, mnemonic))] += count
        return totals

    @property
    def sector_use(self) -> float:
        return self.fields["used_bytes"] / max(SECTOR_BYTES * self.fields["sectors"], 1)

    @property
    def lane_use(self) -> float:
        return self.fields["active_lanes"] / (WARP_THREADS * self.instructions)


_FIELDS = 9


@cache
def _driver() -> ctypes.CDLL:
    if not EMULATOR.exists():
        raise UnavailableError(f"the emulator is not built: {EMULATOR} is missing")
    driver = ctypes.CDLL(str(EMULATOR))
    driver.emulatorStopCounting.restype = driver.emulatorGetLastModule.restype = ctypes.c_char_p
    return driver


def emulate(multiprocessors: int, capability: tuple[int, int]) -> None:
    """Gives qkit such a device. This must come before its first use of a GPU."""
    os.environ["QKIT_CUDA_DRIVER"] = str(EMULATOR)
    _driver().emulatorSetMultiprocessors(multiprocessors)
    _driver().emulatorSetComputeCapability(*capability)


def count(run: Callable[[], object]) -> dict[str, Counts]:
    """Returns by kernel what `run` has waited for."""
    _driver().emulatorStartCounting()
    try:
        run()
    finally:
        lines = _driver().emulatorStopCounting().decode().splitlines()

    def parse(words: list[str]) -> Counter[str]:
        return Counter({key: int(value) for key, value in (word.split("=") for word in words)})

    return {
        name: Counts(parse(words[:_FIELDS]), parse(words[_FIELDS:]))
        for name, *words in map(str.split, lines)
    }


def last_ptx() -> str:
    return str(_driver().emulatorGetLastModule().decode())
