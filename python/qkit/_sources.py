"""A model together with its data, which a PyTorch module needs to become one."""

import sys
from collections.abc import Sequence
from typing import Any

from qkit._lazy_imports import IMPORTING
from qkit._model import Model, load
from qkit._native import Port


def load_with_data(source: Any, data: Any, like: Sequence[Port] = ()) -> tuple[Model, Any]:
    """Returns the model, and what to read in the place of `data`.

    A module gets the free sizes that the data suggests, or those of the inputs `like`.
    """
    torch = sys.modules.get("torch")
    if not (torch and isinstance(source, torch.nn.Module) and data is not None):
        return load(source), data
    with IMPORTING:
        from qkit.torch._importing import import_module

    return import_module(source, data, like)
