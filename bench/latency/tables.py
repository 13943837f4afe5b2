"""Prints the results."""

from collections.abc import Callable, Sequence

from bench import report
from bench.latency import results
from bench.latency.conditions import HEADLINE, TITLES
from bench.latency.results import TINY_MEAN, Entry, Grid, Race, Startup

ROW_TITLES = TITLES | {TINY_MEAN: "MLPerf Tiny, geometric mean"}
LEGEND = """\
ms         For one call, which takes the whole batch. No model has its final softmax.
speed      The fastest peer's time over this one's: above 1 is faster than every peer. It is taken
           within each round, so that a change of pace cancels, and this is the median.
quartiles  Of that ratio, over the rounds.
SQNR       Of the logits, against ONNX Runtime's fp32, on samples that did not calibrate. Outside
           the 1-thread race it is on the timed batch alone.
exact      qkit: the timed batch gives the bytes of the target in brackets.
           A peer: in the same configuration, one convolution of bright u8 inputs and full-range s8
           weights equals an integer oracle. If not, the share of its outputs that differ."""


def print_race(race: Race) -> None:
    print(
        f"{race.model}, {race.condition}: target {race.target}, {race.int8_share:.1%} of the "
        f"multiplies in int8; rounds: {race.rounds}; samples for SQNR: {race.sqnr_samples}"
    )
    header = ["runtime", "median ms", "best ms", "speed", "quartiles", "SQNR dB", "exact"]
    report.print_table(header, list(map(_entry_row, race.entries)))


def print_summary(races: Sequence[Race]) -> None:
    print(LEGEND, end="\n\n")
    print("qkit's int8 speed over the fastest peer's (in brackets, as a share of that on 1 thread)")
    _print_grid(results.speeds(races), _speed_cell)
    if float_times := results.float_times(races):
        print("qkit's fp32 time over ONNX Runtime's")
        _print_grid(float_times, lambda row, condition: f"{row[condition]:.2f}")


def print_startup(startup: Startup) -> None:
    print(f"{TITLES[startup.model]}, from Session(path) to the first result in a fresh process:")
    print(f"  {startup.cold_seconds:.2f} s with an empty cache, which includes compiling")
    state = f"of {startup.cache_bytes / 1e6:.1f} MB" if startup.cache_bytes else "that stayed EMPTY"
    print(f"  {startup.warm_seconds:.2f} s with a warm cache {state}")


def _entry_row(entry: Entry) -> list[str]:
    digits = 3 if entry.median_ms < 2 else 2
    return [
        entry.runtime,
        f"{entry.median_ms:.{digits}f}",
        f"{entry.best_ms:.{digits}f}",
        f"{entry.speed:.2f}x",
        "{:.2f} to {:.2f}".format(*entry.speed_quartiles),
        "-" if entry.sqnr_db is None else f"{entry.sqnr_db:.1f}",
        entry.exact,
    ]


def _speed_cell(row: dict[str, float], condition: str) -> str:
    if condition == HEADLINE.name or HEADLINE.name not in row:
        return f"{row[condition]:.2f}"
    return f"{row[condition]:.2f} ({row[condition] / row[HEADLINE.name]:.2f})"


def _print_grid(grid: Grid, cell: Callable[[dict[str, float], str], str]) -> None:
    conditions = list(dict.fromkeys(condition for row in grid.values() for condition in row))
    rows = [
        [ROW_TITLES[model], *(cell(row, each) if each in row else "" for each in conditions)]
        for model, row in grid.items()
    ]
    report.print_table(["model", *conditions], rows)
