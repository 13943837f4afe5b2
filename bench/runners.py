"""One way to call every runtime: a function from a batch to its output."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bench import data
from bench.data import Feed, Floats

Runner = Callable[[Floats], Floats]


def from_session(session: Any) -> Runner:
    """Wraps a session of qkit or of ONNX Runtime, which share an interface."""
    input_name = session.get_inputs()[0].name

    def run(batch: Floats) -> Floats:
        output: Floats = session.run(None, {input_name: batch})[0]
        return output

    return run


def run_each(runner: Runner, samples: Floats) -> Floats:
    """Runs the samples one at a time, since some models fix their batch size at 1."""
    return np.concatenate([runner(sample[np.newaxis]) for sample in samples])


def all_outputs(session: Any, samples: Feed) -> list[Floats]:
    """As run_each, for a session with any number of inputs and outputs."""
    results = [session.run(None, feed) for feed in data.each_sample(samples)]
    return [np.concatenate(output) for output in zip(*results, strict=True)]
