"""Times calls on the device, with events on PyTorch's current stream."""

import gc
from collections.abc import Callable
from typing import Any

import torch

from bench.timing import Contender

WARM_UP_CALLS = 5
BURST_SECONDS = 0.02
MOST_CALLS = 1000


class DeviceClock:
    """Each burst is many calls in a row, and counts as their mean."""

    def prepare(self, contender: Contender) -> Callable[[], list[float]]:
        _mean_seconds(contender, WARM_UP_CALLS)
        count = int(BURST_SECONDS / _mean_seconds(contender, WARM_UP_CALLS))
        return lambda: [_mean_seconds(contender, min(max(count, 1), MOST_CALLS))]


def as_graph(call: Contender) -> Contender:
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


def _mean_seconds(call: Contender, count: int) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(count):
        call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / count
