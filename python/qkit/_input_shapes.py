"""Shapes that the user gives a model's inputs, in the place of those in its file."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeAlias

from qkit._arguments import as_integer, shown, to_text, wrong
from qkit._native import Error
from qkit._ports import format_names

# A name or None is a symbolic size.
Shapes: TypeAlias = Mapping[str, Sequence[int | str | None]]

_SIZE_LIMIT = 2**40


def to_shapes(shapes: Any) -> Shapes:
    if not isinstance(shapes, Mapping):
        raise wrong("shapes", "a dict such as {'x': [1, 3, 224, 224]}", shapes)
    return {name: _to_shape(name, shape) for name, shape in shapes.items()}


def parse_shapes(texts: Sequence[str], list_inputs: Callable[[], Sequence[str]]) -> Shapes:
    """Reads the likes of "x=N,3,224,224" and "1x3x224x224". Without names, each input takes one."""
    if texts and not any("=" in text for text in texts):
        if len(names := list_inputs()) != len(texts):
            raise Error(f"the model needs {len(names)} of --shape, but got {len(texts)}")
        texts = [f"{name}={text}" for name, text in zip(names, texts, strict=True)]
    shapes = {}
    for text in texts:
        name, equals, listed = text.rpartition("=")
        sizes = [size.strip() for size in listed.split("," if "," in listed else "x")]
        sizes = ["?" if size == "-1" else size for size in sizes]
        is_valid = all(_is_number(size) or size.isidentifier() or size == "?" for size in sizes)
        if not equals or not is_valid:
            raise wrong("--shape", "like x=1,3,224,224 or x=1x3x224x224", text)
        if name in shapes:
            raise Error(f"--shape names {name!r} twice")
        shapes[name] = [int(it) if _is_number(it) else it.strip("?") or None for it in sizes]
    return shapes


def check_names(shapes: Shapes, inputs: Collection[str]) -> None:
    for name in shapes:
        if name not in inputs:
            raise Error(
                f"shapes names {shown(name)}, but the inputs are {format_names(list(inputs))}"
            )


def check_rank(name: str, shape: Sequence[object], rank: int) -> None:
    if len(shape) != rank:
        raise Error(f"input {name!r} has rank {rank}, so it cannot have the shape {list(shape)}")


def _is_number(text: str) -> bool:
    return text.isdecimal() and len(text) < 20


def _to_shape(name: object, shape: Any) -> list[int | str | None]:
    subject = f"the shape of {shown(name)}"
    if not isinstance(shape, list | tuple):
        raise wrong(subject, "a list", shape)
    sizes = [
        size if size is None or isinstance(size, str) else as_integer(size) or 0 for size in shape
    ]
    if any(isinstance(size, int) and not 0 < size <= _SIZE_LIMIT for size in sizes):
        raise wrong(subject, "positive integers, with a name or None for a symbolic size", shape)
    return [to_text(subject, size) if isinstance(size, str) else size for size in sizes]
