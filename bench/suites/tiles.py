"""Single layers on a Hopper GPU: the cost model's schedule beside the best of many, and the floor.

The floor is the longer of two times: that of the multiplies, and that of moving each operand once.
This is how the GPU's cost model is checked and fitted.
"""

import argparse
import csv
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import astuple, fields
from functools import partial
from pathlib import Path
from typing import Any

from bench import report
from bench.gpu.layers import Layer, Schedule, Stopwatch, candidates
from bench.options import new_file, positive_integer

# An H100's dense int8 rate by its data sheet, and what a copy moves on one.
MULTIPLIES_PER_SECOND, BYTES_PER_SECOND = 989e12, 3.0e12
# A process takes this many schedules of a layer at a time.
TRIALS = 12


def bottlenecks(batch: int) -> list[Layer]:
    """Returns the distinct layers of ResNet-50."""
    layers = [Layer(batch, 224, 3, 64, 7, 2), Layer(batch, 56, 64, 64), Layer(batch, 56, 64, 256)]
    for side, width in (56, 64), (28, 128), (14, 256), (7, 512):
        if width > 64:
            before = partial(Layer, batch, 2 * side)
            layers += [before(2 * width, width), before(width, width, 3, 2)]
            layers.append(before(2 * width, 4 * width, 1, 2))
        own = partial(Layer, batch, side)
        layers += [own(4 * width, width), own(width, width, 3)]
        layers.append(own(width, 4 * width, has_residual=True))
    return [*layers, Layer(batch, 1, 2048, 1000)]


def projections(rows: int) -> list[Layer]:
    """Returns the distinct layers of BERT-base."""
    return [Layer(rows, 1, *sizes) for sizes in [(768, 768), (768, 3072), (3072, 768)]]


SETS = {
    "resnet-1": bottlenecks(1),
    "resnet-16": bottlenecks(16),
    "resnet-256": bottlenecks(256),
    "bert": projections(128) + projections(4096),
    "matmul": [Layer(4096, 1, 4096, 4096)],
}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sets", nargs="+", choices=list(SETS), default=list(SETS))
    parser.add_argument("--processes", type=positive_integer, help="default: one for each core")
    parser.add_argument("--csv", type=new_file, help="write every trial here")


def run(options: argparse.Namespace) -> None:
    layers = [layer for name in options.sets for layer in SETS[name]]
    context = multiprocessing.get_context("spawn")
    times: dict[Layer, dict[Schedule | None, float]] = {layer: {} for layer in layers}
    with (
        context.Manager() as manager,
        ProcessPoolExecutor(options.processes, context) as pool,
    ):
        lock = manager.Lock()
        jobs = [
            (layer, pool.submit(_try, layer, schedules[first : first + TRIALS], lock))
            for layer in layers
            for schedules in [list(candidates(layer))]
            for first in range(0, len(schedules), TRIALS)
        ]
        for layer, job in jobs:
            times[layer] |= job.result()
            if options.csv:
                _write(options.csv, times)

    header = ["layer", "floor, us", "chosen, us", "best, us", "best schedule"]
    report.print_table(header, [_summarize(layer, own) for layer, own in times.items()])


def _write(path: Path, times: dict[Layer, dict[Schedule | None, float]]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*(field.name for field in fields(Layer)), *Schedule._fields, "us"])
        for layer, own in times.items():
            writer.writerows([*astuple(layer), *s, t * 1e6] for s, t in own.items() if s)


def _try(
    layer: Layer, schedules: list[Schedule], lock: AbstractContextManager[Any]
) -> dict[Schedule | None, float]:
    """The key None stands for the cost model's choice."""
    stopwatch = Stopwatch(layer, lock)
    return {None: stopwatch.default_seconds} | {each: stopwatch.time(each) for each in schedules}


def _summarize(layer: Layer, times: dict[Schedule | None, float]) -> list[str]:
    floor = max(layer.multiplies / MULTIPLIES_PER_SECOND, layer.least_bytes / BYTES_PER_SECOND)
    best = min(filter(None, times), key=times.__getitem__)
    figures = [f"{seconds * 1e6:.1f}" for seconds in (floor, times[None], times[best])]
    return [str(layer), *figures, str(best)]
