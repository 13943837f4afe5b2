"""PyTorch's modules and exported programs as models, by way of its own ONNX exporter."""

import contextlib
import copy
import io
import logging
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch

from qkit._constants import Constants
from qkit._input_shapes import Shapes
from qkit._model import Model, load
from qkit._native import Error, Port
from qkit.torch._batches import Batch, read_batches, to_tensors

# The name of each free axis of each input.
_FreeAxes: TypeAlias = dict[str, dict[int, str]]

_BATCHES_TO_COMPARE = 16


def import_program(
    program: torch.export.ExportedProgram, shapes: Shapes, values: Constants
) -> Model:
    with _exporting():
        exported = torch.onnx.export(program, verbose=False)
    return _import(exported, shapes, values)


def import_module(
    module: torch.nn.Module, data: Any, like: Sequence[Port]
) -> tuple[Model, Iterator[Batch]]:
    """Exports the module as it computes in eval mode. Returns the data too, which it has begun."""
    with _evaluating(module) as ready:
        batches = read_batches(ready, data)
        first = [copy.deepcopy(batch) for batch in islice(batches, _BATCHES_TO_COMPARE)]
        if not first or not all(array.ndim and len(array) for array in first[0].values()):
            raise Error("the data has no samples")
        free = _read_free_axes(like) if like else _find_free_axes(first)
        # The exporter takes a size of 1 to be fixed.
        longest = max(first, key=lambda batch: sum(array[:1].size for array in batch.values()))
        example = to_tensors({name: x[np.arange(2) % len(x)] for name, x in longest.items()})
        with _exporting(), torch.no_grad():
            names = _name_outputs(ready(**example))
            exported = torch.onnx.export(
                _Outputs(ready, list(example), names),
                tuple(example.values()),
                input_names=list(example),
                output_names=list(names.values()),
                dynamic_shapes=[
                    tuple(dict.fromkeys(free.get(it, ()), torch.export.Dim.AUTO) for it in example)
                ],
                dynamo=True,
                verbose=False,
            )
    _name_sizes(exported.model.graph, free)
    return _import(exported, {}, {}), chain(first, batches)


class _Outputs(torch.nn.Module):
    """Takes its inputs in order, and returns only tensors."""

    def __init__(
        self, module: torch.nn.Module, inputs: list[str], outputs: Mapping[Any, str]
    ) -> None:
        super().__init__()
        self.model, self._inputs, self._outputs = module, inputs, outputs
        self.training = False

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        results = self.model(**dict(zip(self._inputs, tensors, strict=True)))
        return tuple(results if key is None else results[key] for key in self._outputs)


def _name_outputs(results: Any) -> dict[Any, str]:
    """Returns a name by the key of each tensor among them, or by None if they are one."""
    if isinstance(results, torch.Tensor):
        return {None: "output"}
    names: dict[Any, str] = {}
    if isinstance(results, Mapping):
        names = {key: str(key) for key in results}
    elif isinstance(results, tuple | list):
        fields = getattr(results, "_fields", [f"output{i}" for i in range(len(results))])
        names = dict(enumerate(fields))
    if tensors := {k: name for k, name in names.items() if isinstance(results[k], torch.Tensor)}:
        return tensors
    raise Error("the module must return a tensor, or a tuple or a dict that holds tensors")


def _find_free_axes(batches: Sequence[Batch]) -> _FreeAxes:
    """The batch is free, and so is an axis that varies, and the length of a list of tokens."""
    free: _FreeAxes = {}
    names: dict[tuple[int, ...], str] = {}  # Axes that are always of one size have one name.
    for name, array in batches[0].items():
        if any(name not in batch or batch[name].ndim != array.ndim for batch in batches):
            raise Error(f"the items of the data differ in the rank of {name!r}, or some lack it")
        free[name] = {0: "batch"}
        for axis in range(1, array.ndim):
            sizes = tuple(batch[name].shape[axis] for batch in batches)
            is_text = array.ndim == 2 and array.dtype.kind in "biu"
            if len(set(sizes)) > 1 or is_text or (sizes in names and axis == 1):
                free[name][axis] = names.setdefault(sizes, f"length{len(names) or ''}")
    return free


def _read_free_axes(inputs: Sequence[Port]) -> _FreeAxes:
    return {
        port.name: {axis: port.dim_names[axis] for axis, size in enumerate(port.shape) if not size}
        for port in inputs
    }


def _name_sizes(graph: Any, free: _FreeAxes) -> None:
    """The exporter calls them s17 and the like."""
    names = {}
    for value in graph.inputs:
        for axis, name in free.get(value.name, {}).items():
            if not isinstance(size := value.shape[axis], int):
                names[size.value] = name
    for value in *graph.inputs, *graph.outputs:
        if value.shape is not None:
            sizes = [it if isinstance(it, int) else names.get(it.value) for it in value.shape]
            value.shape = type(value.shape)(sizes)


@contextlib.contextmanager
def _evaluating(module: torch.nn.Module) -> Iterator[torch.nn.Module]:
    """Yields it in eval mode, in float32 and on the CPU. The caller's module ends as it began."""
    tensors = [*module.parameters(), *module.buffers()]
    if any(
        x.device.type != "cpu" or (x.is_floating_point() and x.dtype != torch.float32)
        for x in tensors
    ):
        module = copy.deepcopy(module).cpu().float()
    modes = {part: part.training for part in module.modules()}
    try:
        yield module.eval()
    finally:
        for part, mode in modes.items():
            part.training = mode


@contextlib.contextmanager
def _exporting() -> Iterator[None]:
    """The exporter says much that a user cannot act on, and its errors are pages long."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    except Error:
        raise
    except ModuleNotFoundError as cause:
        raise Error(f"{cause}; install qkit-mlir with its extra, as qkit-mlir[torch]") from cause
    except Exception as failure:  # The module's own code may raise anything.
        root = failure.__cause__ or failure
        summary = next(iter(str(root).strip().splitlines()), "")
        raise Error(f"PyTorch cannot export it: {type(root).__name__}: {summary}") from failure
    finally:
        logger.setLevel(level)


def _import(exported: Any, shapes: Shapes, constants: Constants) -> Model:
    # Protobuf holds at most 2 GB, so the weights go by a file.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "module.onnx")
        exported.save(path, external_data=True)
        try:
            return Model(load(path, shapes=shapes, constants=constants)._handle)
        except Error as error:
            raise Error(str(error).removeprefix(f"{path}: ")) from error.__cause__
