"""Keeping the host's floating-point settings out of what NumPy computes for qkit."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from qkit._native import DefaultFloatMode


@contextmanager
def default_float_mode() -> Iterator[None]:
    """Rounds to nearest, keeps subnormals, and takes infinities and NaN for results like any."""
    with DefaultFloatMode(), np.errstate(all="ignore"):
        yield
