"""The tensors among what a module returns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from qkit._native import Error


class FlatModule(torch.nn.Module):
    """Takes the module's `inputs` in order, and returns its tensors in order."""

    def __init__(self, module: torch.nn.Module, inputs: Sequence[str]) -> None:
        super().__init__()
        self.model, self._inputs = module, inputs
        self.training = False

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.run_by_name(*tensors).values())

    def run_by_name(self, *tensors: torch.Tensor) -> dict[str, torch.Tensor]:
        results = self.model(**dict(zip(self._inputs, tensors, strict=True)))
        found = {
            f"{name}_out" if name in self._inputs else name: tensor
            for name, tensor in _list_tensors(results, "")
        }
        if not found:
            raise Error("the module must return a tensor, or tuples or dicts that hold tensors")
        return found


def _list_tensors(value: Any, name: str) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        yield name or "output", value
        return
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, tuple | list):
        value = {number if name else f"output{number}": it for number, it in enumerate(value)}
    if isinstance(value, Mapping):
        for key, part in value.items():
            yield from _list_tensors(part, f"{name}.{key}" if name else str(key))
