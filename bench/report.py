"""Prints results as Markdown, which reads well in a terminal and pastes into the docs."""

import os
import platform
import re
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path


def setup(*distributions: str) -> dict[str, str]:
    return {
        "CPU": f"{_cpu_name()}, {os.cpu_count()} logical cores",
        "Peers": ", ".join(f"{name} {metadata.version(name)}" for name in distributions),
    }


def print_setup(*distributions: str) -> None:
    for subject, description in setup(*distributions).items():
        print(f"{subject}: {description}")


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """The first column is aligned left, and the others right."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])]
    print()
    for row in (header, rule, *rows):
        cells = [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def _cpu_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.+)$", text, re.MULTILINE))
    if len(fields) < 3:
        return platform.processor() or platform.machine()
    # A virtual machine often gives a name too vague to tell the generation by.
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"
