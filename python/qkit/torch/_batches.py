"""The data that PyTorch's users have, as batches of a module's arguments by name."""

import difflib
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
from qkit._data_items import AMBIGUOUS_PAIR, Reader, iterate
from qkit._native import Error
from qkit._paths import to_path
from qkit._pictures import Pictures
from qkit._ports import format_names

Batch: TypeAlias = dict[str, NDArray[Any]]

# With these, many a model computes its loss.
_TARGETS = ("label", "labels", "label_ids", "start_positions", "end_positions", "target", "targets")


def read_batches(module: torch.nn.Module, data: Any) -> Iterator[Batch]:
    if isinstance(data, str | os.PathLike):
        if (path := to_path(data)).suffix.lower() not in SUFFIXES:
            raise Error(f"cannot read {path}: for a module, a data file must be a .npy or a .npz")
        data = load_arrays(path)
    arguments = Arguments(module)
    if isinstance(data, Mapping) and _has_lists(columns := arguments.pick(data)):
        # A tokenizer that does not pad gives lists of several lengths.
        rows = zip(*columns.values(), strict=False)
        return (_as_batch(_to_arrays(dict(zip(columns, row, strict=True)))) for row in rows)
    if isinstance(data, Mapping) or hasattr(data, "__array__") or arguments.are_columns(data):
        return iter([_to_arrays(arguments.pick(data))])

    items = iter(data.get_next, None) if isinstance(data, Reader) else iterate(data)
    if (first := next(items, None)) is None:
        raise Error("the data has no samples")
    batches = (_to_arrays(arguments.pick(item)) for item in chain([first], items))
    if _are_samples(module, data, first, _to_arrays(arguments.pick(first))):
        return map(_as_batch, batches)
    if isinstance(data, tuple) and len(data) == 2 and all(hasattr(it, "shape") for it in data):
        raise Error(AMBIGUOUS_PAIR)
    return batches


def to_tensors(batch: Batch) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in batch.items()}


class Arguments:
    """What a module's `forward` takes."""

    def __init__(self, module: torch.nn.Module) -> None:
        parameters = inspect.signature(module.forward).parameters.values()
        named = [it for it in parameters if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)]
        if not named:
            raise Error("the module's forward must name its inputs")
        self.names = [it.name for it in named]
        self._required = [it.name for it in named if it.default is it.empty] or self.names[:1]
        self._takes_any = any(it.kind == it.VAR_KEYWORD for it in parameters)

    def are_columns(self, data: Any) -> bool:
        """Tells `(inputs, labels)`, with an array for each input, from a few items."""
        if not isinstance(data, tuple | list) or len(data) < 2:
            return False
        if isinstance(data[0], Mapping):
            return len(data) == 2 and not isinstance(data[1], Mapping)
        if not all(getattr(it, "ndim", 0) and len(it) == len(data[0]) for it in data):
            return False
        return (
            len(self._required) > 1
            or (len(data) == 2 and data[0].ndim != data[1].ndim)
            or (isinstance(data, tuple) and len(data) == 2 and data[0].shape != data[1].shape)
        )

    def pick(self, item: Any) -> dict[str, Any]:
        """Leaves out labels, and whatever else the module does not take."""
        if isinstance(item, Mapping):
            return self._pick_by_name(item)
        if not isinstance(item, tuple | list) or not item or np.isscalar(item[0]):
            item = [item]
        if isinstance(item[0], Mapping | tuple) or (
            isinstance(item[0], list) and item[0] and hasattr(item[0][0], "shape")
        ):
            return self.pick(item[0])
        count = len(self._required)
        if len(item) < count or (len(item) > count + 1 and len(self.names) > count):
            raise Error(
                f"the module needs {format_names(self._required)}, but an item of the data has "
                f"{len(item)} parts; make each item a dict by the names of its arguments"
            )
        return dict(zip(self._required, item, strict=False))

    def _pick_by_name(self, item: Mapping[str, Any]) -> dict[str, Any]:
        keys = [key for key in item if key not in _TARGETS or key in self._required]
        names = [name for name in self.names if name in keys]
        others = [key for key in keys if key not in names and isinstance(key, str)]
        unfilled = [name for name in self.names if name not in item]
        is_mistyped = not self._takes_any and any(
            difflib.get_close_matches(key, unfilled, cutoff=0.8) for key in others
        )
        if not names or is_mistyped:
            raise Error(
                f"the data's keys are {format_names(item)}, but the module takes "
                f"{format_names(self.names)}"
            )
        if self._takes_any:
            names += [key for key in others if _holds_numbers(item[key])]
        return {name: item[name] for name in names}


def _holds_numbers(value: Any) -> bool:
    while isinstance(value, list) and value:
        value = value[0]
    return isinstance(value, torch.Tensor) or np.asarray(value).dtype.kind in "biuf"


def _has_lists(columns: Mapping[str, Any]) -> bool:
    return all(isinstance(it, list) and it and np.ndim(it[0]) > 0 for it in columns.values())


def _are_samples(module: torch.nn.Module, data: Any, item: Any, first: Batch) -> bool:
    """As opposed to batches."""
    if isinstance(data, torch.utils.data.DataLoader) and data.batch_sampler is not None:
        return False
    is_indexed = isinstance(data, torch.utils.data.Dataset) and not hasattr(data, "__iter__")
    has_label = isinstance(item, tuple | list) and len(item) > 1 and np.ndim(item[-1]) == 0
    if isinstance(data, Pictures) or is_indexed or has_label or next(iter(first.values())).ndim < 2:
        return True

    # Some layers also take a sample without a batch.
    def refuse_sample(layer: torch.nn.Module, inputs: tuple[Any, ...], named: Any) -> None:
        rank = len(getattr(layer, "kernel_size", [0])) + 1
        if [*inputs, *named.values()][0].ndim == rank:
            raise ValueError

    kinds = torch.nn.modules.conv._ConvNd, torch.nn.RNNBase, torch.nn.MultiheadAttention
    layers = [it for it in module.modules() if isinstance(it, kinds)]
    hooks = [layer.register_forward_pre_hook(refuse_sample, with_kwargs=True) for layer in layers]
    try:
        with torch.no_grad():
            module(**to_tensors({name: array[:2] for name, array in first.items()}))
    except Exception:  # Exporting it tells the cause, if it was another.
        return True
    finally:
        for hook in hooks:
            hook.remove()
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
