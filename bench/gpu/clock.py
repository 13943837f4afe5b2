"""Times calls on the device, with events on PyTorch's current stream."""

import gc
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from bench.timing import Timing

Call = Callable[[], object]
WARM_UP_CALLS = 5
BURST_SECONDS = 0.02
MOST_CALLS = 1000


def race(calls: Sequence[Call], rounds: int) -> list[Timing]:
    """Each burst is many calls in a row, and counts as their mean."""
    counts = []
    for call in calls:
        _mean_seconds(call, WARM_UP_CALLS)
        count = int(BURST_SECONDS / _mean_seconds(call, WARM_UP_CALLS))
        counts.append(min(max(count, 1), MOST_CALLS))
    timings = [Timing([]) for _ in calls]
    for _ in range(rounds):
        for call, count, times in zip(calls, counts, timings, strict=True):
            times.bursts.append([_mean_seconds(call, count)])
    return timings


def as_graph(call: Call) -> Call:
    """Returns the replay of a CUDA graph, which spares PyTorch its cost of launching."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(WARM_UP_CALLS):
            call()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    gc.disable()  # Freeing one of qkit's arrays may wait for the device, which ends a capture.
    with torch.cuda.graph(graph):
        call()
    gc.enable()

    def replay(keeps_tensors_alive: Any = call) -> None:
        graph.replay()

    return replay


def in_turn(calls: Sequence[Call]) -> Call:
    """Returns a call that makes the next of `calls` each time."""
    turns = itertools.cycle(calls)
    return lambda: next(turns)()


def _mean_seconds(call: Call, count: int) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(count):
        call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / count
