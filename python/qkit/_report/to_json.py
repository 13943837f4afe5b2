"""A report as JSON."""

import json
import math
from dataclasses import asdict

from qkit._report.records import Measurements

_VERSION = 1  # Raise it when a key goes away or changes its meaning.


def render(report: Measurements) -> str:
    document = {"format": "qkit-report", "version": _VERSION, **asdict(report)}
    return json.dumps(_strict(document), indent=1, allow_nan=False) + "\n"


def _strict(value: object) -> object:
    """JSON has only finite numbers, so the others become "inf", "-inf" and "nan"."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
