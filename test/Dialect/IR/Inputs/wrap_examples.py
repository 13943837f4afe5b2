"""Prints each `mlir` example of the .td files under a folder as a module of its own."""

import re
import sys
from pathlib import Path

EXAMPLE = re.compile(r"```mlir\n(.*?)```", re.DOTALL)
RESULTS = re.compile(r"\A\s*%[^=]*=")
ATTRIBUTES = re.compile(r"\{[^{}]*\}")
ATTRIBUTES = re.compile(r"(?<=\w) \{[^{}]*\}")
OPENING = re.compile(r"\A[^%\n]*\{\n")
TYPE = re.compile(r"(?:tensor|vector)<(?:[^<>]|<[^<>]*>)*>|!llvm\.ptr")


def wrap(example: str) -> str:
    """Returns a function that has `example` as its one op, or as an attribute."""
    if example.lstrip().startswith("#"):
        return f"func.func private @example() attributes {{example = {example.strip()}}}"
    # The operands of an op with only a region are those of the first op inside.
    op = OPENING.sub("", example)
    # Operands come before the first colon, and their types come first after it.
    # An op may print one type for its last several operands.
    head, _, tail = ATTRIBUTES.sub("", ATTRIBUTES.sub("", RESULTS.sub("", op))).partition(":")
    types = TYPE.findall(tail)
    arguments = {
        name: types[min(index, len(types) - 1)]
        for index, name in enumerate(re.findall(r"%\w+", head))
    }
    signature = ", ".join(f"{name}: {type_}" for name, type_ in arguments.items())
    return f"func.func @example({signature}) {{\n{example}return\n}}"


if __name__ == "__main__":
    for path in sorted(Path(sys.argv[1]).rglob("*.td")):
        for example in EXAMPLE.findall(path.read_text()):
            print(f"// From {path.name}\n{wrap(example)}\n// -----")
