"""`qkit check`: every target of this machine, beside the interpreter."""

import platform
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tabulate import tabulate

import qkit
from qkit import _native
from qkit._check_models import CASES, Feed
from qkit._dlpack import is_gpu

_SAME = "same"


def check(targets: Sequence[str]) -> tuple[str, bool]:
    """Returns a report, and whether all is well. Without `targets`, it tries all that it can."""
    cases = {name: make(np.random.default_rng(0)) for name, make in CASES.items()}
    first_model, _ = next(iter(cases.values()))
    expected = {name: _run(model, feed, "reference") for name, (model, feed) in cases.items()}

    rows, notes = {}, []
    for target in targets or _native.list_targets():
        try:
            qkit.Session(first_model, target)
        except qkit.Error as error:
            if targets or not is_gpu(target):
                raise
            notes.append(f"{target} was not tried: {error}")
            continue
        rows[target] = [
            _compare(target, name, *cases[name], expected[name], notes) for name in cases
        ]

    results = [result for row in rows.values() for result in row]
    faults = len(results) - results.count(_SAME)
    table = tabulate([[target, *row] for target, row in rows.items()], ["target", *cases], "github")
    lines = [*_describe_machine(any(map(is_gpu, rows))), "", table]
    lines += ["", *notes]
    if faults:
        lines.append(f"{faults} of {len(results)} runs did not give the interpreter's bytes.")
    else:
        lines.append(f"All {len(results)} runs gave the interpreter's bytes.")
    return "\n".join(lines), not faults


def _run(model: qkit.Model, feed: Feed, target: str) -> bytes:
    return b"".join(array.tobytes() for array in qkit.Session(model, target).run(None, feed))


def _compare(
    target: str, name: str, model: qkit.Model, feed: Feed, expected: bytes, notes: list[str]
) -> str:
    try:
        return _SAME if _run(model, feed, target) == expected else "DIFFERS"
    except qkit.Error as error:
        notes.append(f"{name} failed on {target}: {error}")
        return "FAILED"


def describe_cpu() -> str:
    found = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else platform.machine()


def _describe_machine(has_gpu: bool) -> list[str]:
    return [
        f"qkit {qkit.__version__}, Python {platform.python_version()}, {platform.platform()}",
        f"CPU: {describe_cpu()}",
        *([f"GPU: {_native.describe_gpu()}"] if has_gpu else []),
    ]
