"""What PyTorch assumed of the free sizes when it traced a module. Its ONNX exporter drops that."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, TypeAlias

import torch

# The name of each free axis of each input.
FreeAxes: TypeAlias = dict[str, dict[int, str]]
Probe: TypeAlias = tuple[str, int]  # The name of an axis, and a size.

_REACH = 32  # How far from the example's size a condition is tried.
_NO_LIMIT = 2**40  # PyTorch's infinity is a float, or larger than any size.


def find_unassumed_sizes(program: torch.export.ExportedProgram, free: FreeAxes) -> Iterator[Probe]:
    """Yields the names of axes, with sizes at which the module's code may take another path."""
    examples = {it.name: it.meta.get("val") for it in program.graph.nodes if it.op == "placeholder"}
    sizes = [
        (name, size.node)
        for key, axes in zip(program.graph_signature.user_inputs, free.values(), strict=True)
        for axis, name in axes.items()
        if isinstance(size := examples[key].shape[axis], torch.SymInt)
    ]
    given = {size.expr: size.hint for _, size in sizes}
    for name, size in dict(sizes).items():
        if (bounds := program.range_constraints.get(size.expr)) is not None:
            yield name, int(bounds.lower) - 1
            yield name, int(min(float(bounds.upper), _NO_LIMIT)) + 1
        symbols = [other.expr for own, other in sizes if own == name]
        checks = chain(size.shape_env.guards, *size.shape_env.deferred_runtime_asserts.values())
        for condition in {check.expr for check in checks}:
            if size.expr in condition.free_symbols and condition.free_symbols <= given.keys():
                yield from ((name, it) for it in _find_breaks(condition, given, symbols))


def _find_breaks(condition: Any, given: Mapping[Any, int], symbols: Sequence[Any]) -> list[int]:
    """Returns the nearest size on each side at which it fails, such as 8 and 12 for `size % 4`."""

    def fails(size: int) -> bool:
        try:
            return not condition.subs({**given, **dict.fromkeys(symbols, size)})
        except ZeroDivisionError:
            return True

    start = given[symbols[0]]
    constants = [abs(int(atom)) for atom in condition.atoms() if atom.is_Integer]
    sizes = {it + step for it in constants for step in (-1, 0, 1)}
    sizes |= {*range(start - _REACH, start + _REACH + 1)}
    above = sorted(size for size in sizes if size > start)
    below = sorted((size for size in sizes if 0 < size < start), reverse=True)
    return [size for side in (above, below) if (size := next(filter(fails, side), 0))]
