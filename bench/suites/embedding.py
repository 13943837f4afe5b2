"""Embedding lookups and packing beside FBGEMM (through PyTorch), interleaved in one run."""

import argparse
import itertools
import statistics
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

import qkit
from bench import fbgemm, report, timing
from bench.data import Floats
from bench.fbgemm import Bags
from bench.options import add_race_options, positive_integer

BAGS = 2048
BAG_LENGTH = 40
SHORT_BAG_LENGTH = 4
LARGEST_CACHED_TABLE_ROWS = 10_000
# Together these touch most rows of a large table, so none is still cached when its set returns.
INDEX_SETS = 64
PACKED_ROWS = 200_000
PACKED_BITS = (8, 4, 2)

LEGEND = """\
speed        FBGEMM's median time over qkit's: above 1, qkit is faster. In every case the two gave
             the same bytes.
form         The index type, and whether the offsets include the last, with which FBGEMM was
             fastest in a trial. qkit gets the same arrays.
same memory  FBGEMM on the table that qkit packed, which is in huge pages if it is large. In the
             other columns each side reads the table that its own packer made."""


@dataclass(frozen=True)
class Tables:
    """The same floats, as each side packed them."""

    ours: qkit.Table
    theirs: NDArray[np.uint8]
    bits: int
    name: str


@dataclass(frozen=True)
class Form:
    """A way to pass bags."""

    index_type: str
    include_last_offset: bool

    def __str__(self) -> str:
        return self.index_type + (", last" if self.include_last_offset else "")

    def bags(self, indices: NDArray[np.int64]) -> Bags:
        """Makes a bag of each row of `indices`."""
        count, length = indices.shape
        offsets = np.arange(count + self.include_last_offset) * length
        return Bags(
            indices.ravel().astype(self.index_type),
            offsets.astype(self.index_type),
            self.include_last_offset,
        )


FORMS = [Form(index_type, last) for index_type in ("int32", "int64") for last in (False, True)]


@dataclass(frozen=True)
class Race:
    """Median seconds per call."""

    form: Form
    ours: float
    theirs: float
    theirs_in_our_memory: float


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rows",
        nargs="+",
        type=positive_integer,
        default=[4_000_000, 4_000],
        help="of the tables to look up (default: 4000000 4000)",
    )
    parser.add_argument(
        "--widths", nargs="+", type=_width, default=[64, 128], help="default: 64 128"
    )
    parser.add_argument(
        "--bits",
        nargs="+",
        type=int,
        choices=PACKED_BITS,
        default=[8, 4],
        help="of the tables to look up (default: 8 4)",
    )
    add_race_options(parser, rounds=25)


def run(options: argparse.Namespace) -> None:
    report.print_setup("torch")
    print()
    random = np.random.default_rng(0)
    for rows in options.rows:
        _report_lookups(rows, random, options)
    _report_packing(random, options)
    _report_short_calls(random, options)
    print(LEGEND)


def _width(text: str) -> int:
    width = positive_integer(text)
    if width % 4:
        raise argparse.ArgumentTypeError(f"PyTorch needs a multiple of 4 at 2 bits, got {width}")
    return width


def _report_lookups(rows: int, random: np.random.Generator, options: argparse.Namespace) -> None:
    print(f"Tables of {rows:,} rows, {BAGS} bags of {BAG_LENGTH}, ns per row", flush=True)
    sets = 1 if rows <= LARGEST_CACHED_TABLE_ROWS else INDEX_SETS
    index_sets = random.integers(rows, size=(sets, BAGS, BAG_LENGTH))
    races = []
    for width in options.widths:
        floats = _random_floats(random, rows, width)
        for bits in options.bits:
            tables = _pack(floats, bits)
            for threads in options.threads:
                race = _race(tables, index_sets, threads, options)
                races.append((tables.name, threads, race))

    unit = 1e9 / (BAGS * BAG_LENGTH)
    report.print_table(
        ["table", "threads", "form", "FBGEMM", "qkit", "speed", "same memory", "speed"],
        [
            [
                name,
                str(threads),
                str(race.form),
                *_compare(race.theirs, race.ours, unit),
                f"{race.theirs_in_our_memory * unit:.1f}",
                f"{race.theirs_in_our_memory / race.ours:.2f}x",
            ]
            for name, threads, race in races
        ],
    )
    print(_summarize([race.theirs / race.ours for *_, race in races]))
    in_our_memory = _summarize([race.theirs_in_our_memory / race.ours for *_, race in races])
    print(f"{in_our_memory} in the same memory\n", flush=True)


def _report_packing(random: np.random.Generator, options: argparse.Namespace) -> None:
    print(f"Packing {PACKED_ROWS:,} rows, ns per row", flush=True)
    lines = []
    speeds = []
    for width in options.widths:
        floats = _random_floats(random, PACKED_ROWS, width)
        for bits, threads in itertools.product(PACKED_BITS, options.threads):
            name = _pack(floats, bits).name
            fbgemm.use_threads(threads)
            pack = partial(
                qkit.Table.quantize, floats, bits, target=options.target, threads=threads
            )
            contenders: dict[str, timing.Contender] = {
                "FBGEMM": fbgemm.packing(floats, bits),
                "qkit": pack,
            }
            timings = timing.race(contenders, options.rounds, timing.SHORT_CALLS)
            theirs, ours = (times.median for times in timings.values())
            lines.append([name, str(threads), *_compare(theirs, ours, 1e9 / PACKED_ROWS)])
            speeds.append(theirs / ours)
    report.print_table(["table", "threads", "FBGEMM", "qkit", "speed"], lines)
    print(f"{_summarize(speeds)}\n", flush=True)


def _report_short_calls(random: np.random.Generator, options: argparse.Namespace) -> None:
    print(f"One bag of {SHORT_BAG_LENGTH}, µs per call from Python", flush=True)
    rows = min(options.rows)
    tables = _pack(_random_floats(random, rows, options.widths[0]), options.bits[0])
    index_sets = random.integers(rows, size=(1, 1, SHORT_BAG_LENGTH))
    lines = []
    for threads in options.threads:
        race = _race(tables, index_sets, threads, options)
        times = _compare(race.theirs, race.ours, 1e6)
        lines.append([tables.name, str(threads), str(race.form), *times])
    report.print_table(["table", "threads", "form", "FBGEMM", "qkit", "speed"], lines)


def _random_floats(random: np.random.Generator, rows: int, width: int) -> Floats:
    floats = random.random((rows, width), np.float32)
    floats -= 0.5
    return floats


def _pack(floats: Floats, bits: int) -> Tables:
    name = f"width {floats.shape[1]}, {bits} bits"
    ours = qkit.Table.quantize(floats, bits=bits)
    theirs = fbgemm.packing(floats, bits)().numpy()
    _require_same_bytes(ours.packed, theirs, f"packed rows of {name}")
    return Tables(ours, theirs, bits, name)


def _race(
    tables: Tables, index_sets: NDArray[np.int64], threads: int, options: argparse.Namespace
) -> Race:
    def peer(packed: NDArray[np.uint8], sets: Sequence[Bags]) -> Callable[[], ArrayLike]:
        return timing.in_turn([fbgemm.reduction(packed, tables.bits, bags) for bags in sets])

    def reduction(bags: Bags) -> Callable[[], ArrayLike]:
        return partial(
            tables.ours.reduce,
            bags.indices,
            offsets=bags.offsets,
            include_last_offset=bags.include_last_offset,
            target=options.target,
            threads=threads,
        )

    fbgemm.use_threads(threads)
    sets_of = {form: [form.bags(indices) for indices in index_sets] for form in FORMS}
    forms = {form: peer(tables.theirs, sets_of[form]) for form in FORMS}
    trial = timing.race(forms, 5, timing.SHORT_CALLS)
    form = min(trial, key=lambda each: trial[each].median)

    sets = sets_of[form]
    ours, theirs = timing.in_turn([reduction(bags) for bags in sets]), peer(tables.theirs, sets)
    _require_same_bytes(ours(), theirs(), f"sums of {tables.name}")
    contenders = {"qkit": ours, "FBGEMM": theirs, "same memory": peer(tables.ours.packed, sets)}
    timings = timing.race(contenders, options.rounds, timing.SHORT_CALLS)
    return Race(form, *(times.median for times in timings.values()))


def _require_same_bytes(ours: ArrayLike, theirs: ArrayLike, what: str) -> None:
    if not np.array_equal(np.asarray(ours).view(np.uint8), np.asarray(theirs).view(np.uint8)):
        sys.exit(f"error: qkit and FBGEMM give different {what}")


def _compare(theirs: float, ours: float, unit: float) -> list[str]:
    return [f"{theirs * unit:.1f}", f"{ours * unit:.1f}", f"{theirs / ours:.2f}x"]


def _summarize(speeds: Sequence[float]) -> str:
    return f"Geometric mean {statistics.geometric_mean(speeds):.2f}x, lowest {min(speeds):.2f}x"
