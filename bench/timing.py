"""Times contenders in turn, so that a change in the machine's load falls on all alike."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

from bench.data import Feed

# For calls of a millisecond or less. A shared machine changes its pace many times a second.
SHORT_BURST_SECONDS = 0.02
FEWEST_CALLS_IN_SHORT_BURST = 3
SESSION_BURST_SECONDS = 0.05
# Cold caches and sleeping workers add under a hundredth to a call this long.
LONG_CALL_SECONDS = 0.25
IDLE_PROBE_SECONDS = 0.02
IDLE_CORE_SHARE = 0.1
LONGEST_PAUSE_SECONDS = 5.0


@dataclass(frozen=True)
class Timing:
    """The seconds of each call, in one burst for each round."""

    bursts: list[list[float]]

    @property
    def median(self) -> float:
        return statistics.median(chain.from_iterable(self.bursts))

    @property
    def best(self) -> float:
        return min(chain.from_iterable(self.bursts))

    def ratios(self, other: "Timing") -> list[float]:
        """Returns this time over the other's, in each round."""
        pairs = zip(self.bursts, other.bursts, strict=True)
        return [statistics.median(ours) / statistics.median(theirs) for ours, theirs in pairs]

    def speed_over(self, other: "Timing") -> float:
        return statistics.median(other.ratios(self))


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def race(
    calls: Sequence[Callable[[], object]],
    burst_seconds: float,
    rounds: tuple[int, int],
    budget_seconds: float = 0,
    has_workers: bool = True,
    fewest_calls: int = 1,
) -> list[Timing]:
    """Gives each call one short burst a round. Each round starts one call further on.

    `rounds` holds the fewest and the most. Between those, the race ends when its budget is spent.
    """
    fewest_rounds, most_rounds = rounds
    timings = [Timing([]) for _ in calls]
    wait_until_idle()
    deadline = time.perf_counter() + budget_seconds
    for first in range(most_rounds):
        if first >= fewest_rounds and time.perf_counter() > deadline:
            break
        for turn in range(first, first + len(calls)):
            index = turn % len(calls)
            if has_workers:
                wait_until_idle()
            timings[index].bursts.append(_burst(calls[index], burst_seconds, fewest_calls))
    return timings


def race_sessions(sessions: Sequence[Any], feed: Feed, rounds: int) -> list[Timing]:
    """Races sessions of qkit and of ONNX Runtime on one batch."""
    calls = [partial(session.run, None, feed) for session in sessions]
    for call in calls:
        call()  # The first call with a shape compiles.
    return race(calls, SESSION_BURST_SECONDS, (rounds, rounds))


def short_medians(calls: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    timings = race(
        calls, SHORT_BURST_SECONDS, (rounds, rounds), fewest_calls=FEWEST_CALLS_IN_SHORT_BURST
    )
    return [times.median for times in timings]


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


def _burst(call: Callable[[], object], burst_seconds: float, fewest_calls: int) -> list[float]:
    first = seconds(call)  # Wakes the workers and refills the caches.
    if first >= LONG_CALL_SECONDS and fewest_calls == 1:
        return [first]
    durations: list[float] = []
    deadline = time.perf_counter() + burst_seconds
    while len(durations) < fewest_calls or time.perf_counter() < deadline:
        durations.append(seconds(call))
    return durations
