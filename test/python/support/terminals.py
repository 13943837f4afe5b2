"""Capturing the progress that long work shows."""

import io
import itertools
import sys
import time


class Terminal(io.StringIO):
    def isatty(self):
        return True


def written_to(stream, monkeypatch, seconds_per_look, work):
    """Runs `work` under a clock that moves on each time that it is read."""
    clock = itertools.count(step=seconds_per_look)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        patch.setattr(time, "monotonic", lambda: next(clock))
        work()
    return stream.getvalue()
