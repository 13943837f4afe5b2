"""Text and errors, as a terminal can safely show them."""

import signal
import sys
from collections.abc import Callable, Sequence

from qkit._lazy_imports import IMPORTING
from qkit._native import Error

_KILLED_BY = 128  # A shell's status for a command that a signal ended, less the signal's number.


def printable(text: str) -> str:
    """Escapes control characters, with which a name in a model could drive the terminal."""
    return "".join(
        character if character.isprintable() else character.encode("unicode_escape").decode()
        for character in text
    )


def elided(text: str, width: int) -> str:
    """Cuts out the middle, since names tend to differ at their ends."""
    text = printable(text)
    if len(text) <= width:
        return text
    head = (width - 2) // 3
    return f"{text[:head]}..{text[head + 2 - width :]}"


def table(rows: Sequence[Sequence[str]], alignments: str) -> list[str]:
    """Returns a line for each row. `alignments` has a "<" or a ">" for each column."""
    with IMPORTING:
        from tabulate import tabulate

    cells = [[printable(cell) for cell in row] for row in rows]
    sides = ["left" if alignment == "<" else "right" for alignment in alignments]
    return tabulate(cells, tablefmt="plain", colalign=sides, disable_numparse=True).splitlines()


def report_errors(command: Callable[[], int]) -> int:
    """Returns a command's status. A mistake gives one message, and no traceback."""
    try:
        return command()
    except Error as error:
        message = str(error)
    except MemoryError as error:
        message = f"not enough memory: {error}".removesuffix(": ")
    except BrokenPipeError:
        return _KILLED_BY + signal.SIGPIPE
    except KeyboardInterrupt:
        return _KILLED_BY + signal.SIGINT
    if sys.stderr:  # `print` would take None for the standard output.
        print("qkit: error:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    return 1
