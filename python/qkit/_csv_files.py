"""CSV files as data: a row for each sample, perhaps under a row of names."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit._arguments import shown
from qkit._native import Error, Port
from qkit._paths import reading
from qkit._ports import format_names, format_type, stated_dtype

LABEL_NAMES = ("label", "labels", "class", "target")
_Row = tuple[int, list[str]]  # Its line, and its cells.


def read_samples(path: Path, inputs: Sequence[Port]) -> Iterator[dict[str, NDArray[Any]]]:
    """Inputs take the columns of their names. Or the only one takes all but that of the labels."""
    names, rows = _open(path)
    is_sole = len(inputs) == 1 and names.count(inputs[0].name) != _count_values(inputs[0])
    if not is_sole and all(port.name in names for port in inputs):
        columns = [[i for i, name in enumerate(names) if name == port.name] for port in inputs]
    elif len(inputs) == 1:
        # pandas writes its index as a column without a name.
        is_index = ["" not in names[1:] and not name for name in names]
        columns = [
            [
                i
                for i, name in enumerate(names)
                if not is_index[i] and name.lower() not in LABEL_NAMES
            ]
        ]
    else:
        wanted = format_names(port.name for port in inputs)
        raise Error(f"{path}: its first row must name a column for each input: {wanted}")
    for line, cells in rows:
        place = f"{path}, line {line}"
        yield {
            port.name: _to_sample(place, [cells[i] for i in own] if names else cells, port)
            for port, own in zip(inputs, columns, strict=True)
        }


def _count_values(port: Port) -> int:
    """Returns those of one sample, or -1 if that is free."""
    return -1 if None in port.shape[1:] else math.prod(filter(None, port.shape[1:]))


def read_labels(path: Path) -> NDArray[Any]:
    """Takes the only column, or the one that is named for labels."""
    names, rows = _open(path)
    named = [i for i, name in enumerate(names) if name.lower() in LABEL_NAMES]
    labels = []
    for line, cells in rows:
        if not named and len(cells) > 1:
            raise Error(
                f"{path} has several columns, and none is named {format_names(LABEL_NAMES)}"
            )
        labels.append(_to_number(f"{path}, line {line}", cells[named[0] if named else 0]))
    return np.array(labels)


def _open(path: Path) -> tuple[list[str], Iterator[_Row]]:
    """Returns the names, if the first row has any, and the other rows."""
    rows = _read_rows(path)
    if (first := next(rows, None)) is None:
        raise Error(f"{path}: the file is empty")
    # pandas numbers the columns that have no names, perhaps after an empty one for its index.
    cells = first[1][first[1][0] == "" :]
    is_numbered = len(first[1]) > 1 and cells == [*map(str, range(len(cells)))]
    is_header = is_numbered or any(cell.lower() in LABEL_NAMES for cell in cells)
    if not is_header and any(_parse(cell) is not None for cell in first[1]):
        return [], chain([first], rows)
    if len(cells) == 1 and re.search(r"[;\t]|\d [-\d]", cells[0]):
        raise Error(f"{path}: its columns must be separated by commas, not semicolons or spaces")
    return first[1], rows


def _read_rows(path: Path) -> Iterator[_Row]:
    with reading(path), path.open(encoding="utf-8-sig", newline="") as file:
        reader, width, used = csv.reader(file, skipinitialspace=True), 0, 0
        for row in reader:
            if not any(cells := [cell.strip() for cell in row]):
                continue
            if not width:  # Some programs end each row with a comma.
                width, used = len(cells), len(cells) - (cells[-1] == "")
            if len(cells) != width:
                raise ValueError(f"line {reader.line_num} has {len(cells)} cells, not {width}")
            if any(cells[used:]):
                raise ValueError(f"line {reader.line_num} has a last cell that the first row lacks")
            yield reader.line_num, cells[:used]


def _parse(cell: str) -> int | float | None:
    for kind in int, float:
        try:
            return kind(cell)
        except ValueError:
            continue
    return None


def _to_number(place: str, cell: str) -> int | float:
    if (number := _parse(cell)) is None:
        raise Error(
            f"{place}: {shown(cell)} is not a number such as 1.5; commas separate the columns"
        )
    return number


def _to_sample(place: str, cells: Sequence[str], port: Port) -> NDArray[Any]:
    """Text has no types, so the numbers take that of the input if it holds them."""
    numbers, dtype = [_to_number(place, cell) for cell in cells], stated_dtype(port)
    sizes = [size or -1 for size in port.shape[1:]]
    try:
        with np.errstate(all="raise", under="ignore"):
            values = np.array(numbers, dtype).reshape(1, *sizes)
        if dtype.kind not in "biu" or values.ravel().tolist() == numbers:
            return values
    except (ArithmeticError, ValueError):
        pass
    fits = -1 in sizes or math.prod(sizes) == len(numbers)
    held = f"{shown(numbers)}" if fits else f"{len(numbers)} values"
    raise Error(f"{place}: input {port.name!r} is {format_type(port)}, but the row holds {held}")
