"""Runs any runtime's session, through the interface that qkit and ONNX Runtime share."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from bench import data
from bench.data import Feed, Floats
from bench.timing import Contender, Name


class Session(Protocol):
    def get_inputs(self) -> Sequence[Any]: ...

    def run(self, output_names: None, feed: Feed, /) -> Sequence[Any]: ...


def contenders(sessions: Mapping[Name, Session], feed: Feed) -> dict[Name, Contender]:
    """Runs each session once, since its first run may compile."""
    for session in sessions.values():
        session.run(None, feed)
    return {name: partial(session.run, None, feed) for name, session in sessions.items()}


def feed_of(session: Session, batch: Floats) -> Feed:
    """For a model with one input."""
    return {session.get_inputs()[0].name: batch}


def all_outputs(session: Session, samples: Feed) -> list[Floats]:
    """Runs the samples one at a time, since some models fix their batch size at 1."""
    results = [session.run(None, feed) for feed in data.each_sample(samples)]
    return [np.concatenate(output) for output in zip(*results, strict=True)]


def logits(session: Session, samples: Floats) -> Floats:
    """As all_outputs, for a model with one input and one output."""
    return all_outputs(session, feed_of(session, samples))[0]
