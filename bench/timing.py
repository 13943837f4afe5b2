"""Times contenders in turn, so that a change in the machine's load falls on all alike."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

BURST_SECONDS = 0.2
# For calls of a millisecond or less. A shared machine changes its pace many times a second.
SHORT_BURST_SECONDS = 0.02
FEWEST_CALLS_IN_BURST = 3
IDLE_PROBE_SECONDS = 0.02
IDLE_CORE_SHARE = 0.1
LONGEST_PAUSE_SECONDS = 5.0


@dataclass(frozen=True)
class Timing:
    """Seconds per call."""

    median: float
    best: float


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def interleave(
    calls: Sequence[Callable[[], object]], rounds: int, burst_seconds: float = BURST_SECONDS
) -> list[Timing]:
    """Gives each call one short burst a round. Each round starts one call further on."""
    durations: list[list[float]] = [[] for _ in calls]
    for first in range(rounds):
        for turn in range(first, first + len(calls)):
            index = turn % len(calls)
            wait_until_idle()
            durations[index] += _burst(calls[index], burst_seconds)
    return [Timing(statistics.median(each), min(each)) for each in durations]


def short_medians(calls: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    return [times.median for times in interleave(calls, rounds, SHORT_BURST_SECONDS)]


def wait_until_idle() -> None:
    """Outwaits the last contender's workers, which spin after a call and would slow the next."""
    deadline = time.perf_counter() + LONGEST_PAUSE_SECONDS
    while time.perf_counter() < deadline:
        busy_before = time.process_time()
        time.sleep(IDLE_PROBE_SECONDS)
        if time.process_time() - busy_before < IDLE_CORE_SHARE * IDLE_PROBE_SECONDS:
            return
    raise TimeoutError(
        f"a thread still spins {LONGEST_PAUSE_SECONDS:g} s after its call, so no timing is fair"
    )


def _burst(call: Callable[[], object], burst_seconds: float) -> list[float]:
    call()  # Wakes the workers and refills the caches.
    durations: list[float] = []
    deadline = time.perf_counter() + burst_seconds
    while len(durations) < FEWEST_CALLS_IN_BURST or time.perf_counter() < deadline:
        durations.append(seconds(call))
    return durations
