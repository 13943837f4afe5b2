"""The figures of a run, as they are printed and saved."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from bench.latency.conditions import TINY_MODELS

TINY_MEAN = "tiny-mean"

# A figure for each model, and within that for each condition.
Grid = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Entry:
    """One contender in one race."""

    runtime: str
    median_ms: float
    best_ms: float
    speed: float  # Over the fastest peer's.
    speed_quartiles: tuple[float, float]
    sqnr_db: float | None  # None where there is no noise.
    exact: str


@dataclass(frozen=True)
class Race:
    model: str
    condition: str
    target: str
    rounds: int
    sqnr_samples: int
    synthetic_samples: bool
    int8_share: float
    fastest_peer: str
    speed: float  # Of qkit's int8, over the fastest peer's.
    float_time: float | None  # Of qkit's fp32, over ONNX Runtime's. None in a quick race.
    is_exact: bool | None  # None if not checked.
    entries: list[Entry]


@dataclass(frozen=True)
class Startup:
    """Seconds from Session(path) to the first result, in a fresh process."""

    model: str
    cold_seconds: float
    warm_seconds: float
    cache_bytes: int
    is_exact: bool  # Every process gave the bytes of a session with no cache.


def grid(races: Sequence[Race], figure: Callable[[Race], float]) -> Grid:
    """Adds the geometric mean of the MLPerf Tiny models, if all of them raced."""
    rows: Grid = {}
    for race in races:
        rows.setdefault(race.model, {})[race.condition] = figure(race)
    if rows.keys() >= TINY_MODELS.keys():
        tiny = [rows[name] for name in TINY_MODELS]
        rows[TINY_MEAN] = {key: geometric_mean(row[key] for row in tiny) for key in tiny[0]}
    return rows


def speeds(races: Sequence[Race]) -> Grid:
    return grid(races, lambda race: race.speed)


def float_times(races: Sequence[Race]) -> Grid:
    return grid([race for race in races if race.float_time], lambda race: race.float_time or 0)
