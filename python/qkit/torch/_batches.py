"""The data that PyTorch's users have, as batches of a module's arguments by name."""

import inspect
import os
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from qkit._arguments import to_array
from qkit._array_files import SUFFIXES, load_arrays
from qkit._data_items import Reader, iterate
from qkit._native import Error
from qkit._paths import to_path
from qkit._pictures import Pictures
from qkit._ports import format_names

Batch: TypeAlias = dict[str, NDArray[Any]]

# With these, a model of Hugging Face's computes its loss.
_TARGETS = ("label", "labels", "label_ids", "start_positions", "end_positions", "target", "targets")


def read_batches(module: torch.nn.Module, data: Any) -> Iterator[Batch]:
    if isinstance(data, str | os.PathLike):
        if (path := to_path(data)).suffix.lower() not in SUFFIXES:
            raise Error(f"cannot read {path}: for a module, a data file must be a .npy or a .npz")
        data = load_arrays(path)
    arguments = _Arguments(module)
    if isinstance(data, Mapping) and _has_lists(columns := arguments.pick(data)):
        # A tokenizer that does not pad gives lists of several lengths.
        rows = zip(*columns.values(), strict=False)
        return (_as_batch(_to_arrays(dict(zip(columns, row, strict=True)))) for row in rows)
    if isinstance(data, Mapping) or hasattr(data, "__array__") or _is_pair(data):
        return iter([_to_arrays(arguments.pick(data))])

    items = iter(data.get_next, None) if isinstance(data, Reader) else iterate(data)
    if (first := next(items, None)) is None:
        raise Error("the data has no samples")
    batches = (_to_arrays(arguments.pick(item)) for item in chain([first], items))
    are_samples = _are_samples(module, data, first, _to_arrays(arguments.pick(first)))
    return map(_as_batch, batches) if are_samples else batches


def to_tensors(batch: Batch) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in batch.items()}


class _Arguments:
    """What a module's `forward` takes."""

    def __init__(self, module: torch.nn.Module) -> None:
        parameters = inspect.signature(module.forward).parameters.values()
        named = [it for it in parameters if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)]
        self._names = [it.name for it in named]
        self._required = max(sum(it.default is it.empty for it in named), 1)
        if not named:
            raise Error("the module's forward must name its inputs")

    def pick(self, item: Any) -> dict[str, Any]:
        """Leaves out labels, and whatever else the module does not take."""
        if isinstance(item, Mapping):
            names = [name for name in self._names if name in item and name not in _TARGETS]
            if not names:
                raise Error(
                    f"the data's keys are {format_names(item)}, but the module takes "
                    f"{format_names(self._names)}"
                )
            return {name: item[name] for name in names}
        if not isinstance(item, tuple | list) or not item:
            item = [item]
        if isinstance(item[0], Mapping | tuple | list):
            return self.pick(item[0])
        if len(item) < self._required:
            needed = format_names(self._names[: self._required])
            raise Error(f"the module takes {needed}, but an item of the data has {len(item)}")
        return dict(zip(self._names[: self._required], item, strict=False))


def _has_lists(columns: Mapping[str, Any]) -> bool:
    return all(isinstance(it, list) and it and np.ndim(it[0]) > 0 for it in columns.values())


def _is_pair(data: Any) -> bool:
    """Tells `(inputs, labels)` from a tuple of items."""
    if not isinstance(data, tuple) or len(data) != 2 or isinstance(data[1], Mapping | tuple):
        return False
    return isinstance(data[0], Mapping) or np.shape(data[0])[1:] != np.shape(data[1])[1:]


def _are_samples(module: torch.nn.Module, data: Any, item: Any, first: Batch) -> bool:
    if isinstance(data, torch.utils.data.DataLoader):
        return data.batch_sampler is None
    if isinstance(data, Pictures | torch.utils.data.Dataset):
        return True
    if isinstance(item, tuple | list) and len(item) > 1 and np.ndim(item[-1]) == 0:
        return True
    # Conv2d also takes one picture without a batch.
    rank = next(iter(first.values())).ndim
    if rank < 2 or (rank == 3 and any(isinstance(it, torch.nn.Conv2d) for it in module.modules())):
        return True
    try:
        with torch.no_grad():
            module(**to_tensors({name: array[:2] for name, array in first.items()}))
    except Exception:  # Exporting it tells the cause, if it was another.
        return True
    return False


def _to_arrays(values: Mapping[str, Any]) -> Batch:
    arrays = {}
    for name, value in values.items():
        if isinstance(value, torch.Tensor):
            value = (value.float() if value.is_floating_point() else value).numpy(force=True)
        array = to_array(f"the data for input {name!r}", value)
        if array.dtype.kind not in "biuf":
            raise Error(f"the data for input {name!r} must be numbers, but is {array.dtype.name}")
        arrays[name] = array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array
    return arrays


def _as_batch(sample: Batch) -> Batch:
    return {name: array[np.newaxis] for name, array in sample.items()}
