"""Laying out text that is safe to show in a terminal."""

from collections.abc import Sequence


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
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            f"{cell:{alignment}{width}}"
            for cell, alignment, width in zip(row, alignments, widths, strict=True)
        ).rstrip()
        for row in cells
    ]
