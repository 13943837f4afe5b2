"""What a free batch and length cost: in a shape's first run, in memory, and in speed.

The model is all-MiniLM-L6-v2's graph with random weights, rounded plainly to int8. The disk cache
is off, so nothing that an earlier run compiled can help.
"""

import argparse
import statistics
from collections.abc import Sequence
from functools import partial

import numpy as np

import qkit
from bench import cache, memory, random_encoder, report, sessions, timing
from bench.options import PLAIN, add_race_options, add_shapes_option, positive_integer

SHAPES = [(1, 17), (1, 128), (1, 384), (3, 50), (8, 64)]
CALIBRATION_SHAPE = 4, 64
WARM_UP_SHAPE = 2, 9
REPEATS = 5
LEGEND = f"""\
first    A session's first run at this shape, after one at another shape.
again    The median of the next {REPEATS} runs.
free     The model with free axes.
fixed    The same model, loaded with this shape alone. The two take turns, and the ratio is the
         median of the rounds.
MB       Resident memory. The longest length runs first, since it needs the most workspace, and
         the others in random order."""

Shape = tuple[int, int]


def add_options(parser: argparse.ArgumentParser) -> None:
    add_shapes_option(parser, SHAPES)
    parser.add_argument(
        "--lengths",
        type=_length_count,
        default=500,
        help="how many different lengths to run while watching memory (default: 500)",
    )
    parser.add_argument("--float", action="store_true", help="do not quantize")
    add_race_options(parser, rounds=15, threads=(1,))


def run(options: argparse.Namespace) -> None:
    cache.turn_off_compile_cache()
    report.print_setup("onnx")
    model = _load(options)
    for threads in options.threads:
        print(f"\n{threads} thread(s)")
        start = partial(qkit.Session, model, options.target, threads)
        # Memory comes first, before other sessions have freed any that could hide growth.
        _report_memory(start(), options.lengths)
        _report_first_runs(start(), options.shapes)
        _report_speed(start(), threads, options)
    print(LEGEND)


def _length_count(text: str) -> int:
    if (count := positive_integer(text)) > random_encoder.MOST_TOKENS:
        raise argparse.ArgumentTypeError(
            f"the model has only {random_encoder.MOST_TOKENS} lengths, got {count}"
        )
    return count


def _load(options: argparse.Namespace, fixed: Shape | None = None) -> qkit.Model:
    shapes = dict.fromkeys(random_encoder.INPUTS, fixed) if fixed else None
    model = qkit.load(random_encoder.file(), shapes=shapes)
    if options.float:
        return model
    calibration = random_encoder.tokens(*(fixed or CALIBRATION_SHAPE), seed=1)
    return qkit.quantize(model, [calibration], **PLAIN)


def _report_memory(session: qkit.Session, count: int) -> None:
    readings = []
    for length in [count, *np.random.default_rng(0).permutation(range(1, count))]:
        session.run(None, random_encoder.tokens(1, length))
        readings.append(memory.resident_megabytes())
    runs = sorted({1, max(count // 10, 1), max(count // 2, 1), count})
    row = ["MB", *(f"{readings[done - 1]:.1f}" for done in runs)]
    report.print_table(["lengths so far", *map(str, runs)], [row])


def _report_first_runs(session: qkit.Session, shapes: Sequence[Shape]) -> None:
    batch, length = WARM_UP_SHAPE
    while (batch, length) in shapes:
        length += 1
    session.run(None, random_encoder.tokens(batch, length))
    rows = []
    for shape in dict.fromkeys(shapes):
        call = partial(session.run, None, random_encoder.tokens(*shape))
        first, *others = (timing.seconds(call) for _ in range(1 + REPEATS))
        again = statistics.median(others)
        rows.append(_row(shape, first, again, first / again))
    report.print_table(["ms", "first", "again", "ratio"], rows)


def _report_speed(session: qkit.Session, threads: int, options: argparse.Namespace) -> None:
    rows = []
    for shape in options.shapes:
        both = {
            "free": session,
            "fixed": qkit.Session(_load(options, shape), options.target, threads),
        }
        contenders = sessions.contenders(both, random_encoder.tokens(*shape))
        free, fixed = timing.race(contenders, options.rounds).values()
        rows.append(_row(shape, free.median, fixed.median, fixed.speed_over(free)))
    report.print_table(["ms", "free", "fixed", "ratio"], rows)


def _row(shape: Shape, seconds: float, baseline: float, ratio: float) -> list[str]:
    times = (f"{each * 1e3:.2f}" for each in (seconds, baseline))
    return ["{} x {}".format(*shape), *times, f"{ratio:.2f}x"]
