"""PyTorch's modules and exported programs as models, by way of its own ONNX exporter."""

import ast
import contextlib
import copy
import io
import logging
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from qkit._constants import Constants
from qkit._input_shapes import Shapes
from qkit._model import Model, load
from qkit._native import Error, Port
from qkit.torch._assumptions import FreeAxes, Probe, find_unassumed_sizes
from qkit.torch._batches import Arguments, Batch, read_batches, to_tensors
from qkit.torch._outputs import FlatModule
from qkit.torch._probes import find_fault

_BATCHES_TO_COMPARE = 16
_WRAPPERS = torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel


def import_program(
    program: torch.export.ExportedProgram, shapes: Shapes, values: Constants
) -> Model:
    with _exporting():
        exported = torch.onnx.export(program, verbose=False)
    _name_sizes(exported.model.graph, {})
    return _import(exported, shapes, values)


def import_module(
    module: torch.nn.Module, data: Any, like: Sequence[Port]
) -> tuple[Model, Iterator[Batch]]:
    """Exports the module as it computes in eval mode. Returns the data too, which it has begun."""
    with _evaluating(module) as ready:
        batches = read_batches(ready, data)
        first = [copy.deepcopy(batch) for batch in islice(batches, _BATCHES_TO_COMPARE)]
        if not first or not all(array.size for array in first[0].values()):
            raise Error("the data has no samples")
        if scalars := [name for name, array in first[0].items() if not array.ndim]:
            raise Error(
                f"the data for input {scalars[0]!r} is one number, and not one for each sample"
            )
        free = _find_free_axes(first) | _read_free_axes(like)
        largest = max(first, key=lambda batch: sum(array[:1].size for array in batch.values()))
        return _export(ready, largest, free), chain(first, batches)


def _export(module: torch.nn.Module, batch: Batch, free: FreeAxes) -> Model:
    flat = FlatModule(module, list(batch))
    doubts: list[Probe] = []
    # The exporter takes a size of 1 to be fixed. But where the code has frozen the batch, as in
    # `x.view(len(x), -1)`, the importer can often free one of 1.
    for samples in 2, 1:
        example = {name: x[np.arange(samples) % len(x)] for name, x in batch.items()}
        exported = _export_at(flat, example, free)
        shapes = {
            it.name: [size if isinstance(size, int) else size.value for size in it.shape]
            for it in exported.model.graph.inputs
        }
        frozen = [name for name, shape in shapes.items() if 0 in free[name] and shape[0] == samples]
        if frozen and samples > 1:
            continue
        model = _import(exported, {name: ["batch", *shapes[name][1:]] for name in frozen}, {})
        doubts += find_unassumed_sizes(exported.exported_program, free)
        if not (fault := find_fault(flat, model, example, free, doubts)):
            return model
    raise Error(
        "the exported module is wrong for a {} of {}, since its code branches on that size, or "
        "takes it as a Python number as len(x) does; compute with x.size() and without an if, or "
        "load what torch.export.export gives for one size".format(*fault or ())
    )


def _export_at(module: FlatModule, example: Batch, free: FreeAxes) -> Any:
    tensors = tuple(to_tensors(example).values())
    axes = [[axis for axis in free[name] if x.shape[axis] > 1] for name, x in example.items()]
    with _exporting(), torch.no_grad():
        exported = torch.onnx.export(
            module,
            tensors,
            input_names=list(example),
            output_names=list(module.run_by_name(*tensors)),
            dynamic_shapes=[tuple(dict.fromkeys(own, torch.export.Dim.AUTO) for own in axes)],
            dynamo=True,
            verbose=False,
        )
    graph, named = exported.model.graph, Arguments(module.model).names
    for value in [it for it in graph.inputs if it.name not in named and not it.uses()]:
        graph.inputs.remove(value)  # It only went into **kwargs.
    _name_sizes(graph, free)
    _name_nodes(graph)
    return exported


def _find_free_axes(batches: Sequence[Batch]) -> FreeAxes:
    """The batch is free, and so is an axis that varies, and the length of a list of tokens."""
    free: FreeAxes = {}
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


def _read_free_axes(inputs: Sequence[Port]) -> FreeAxes:
    return {
        port.name: {axis: port.dim_names[axis] for axis, size in enumerate(port.shape) if not size}
        for port in inputs
    }


def _name_sizes(graph: Any, free: FreeAxes) -> None:
    """The exporter calls them s17 and the like, and one that it has fixed by its number."""
    names = {}
    for value in graph.inputs:
        for axis, name in free.get(value.name, {}).items():
            if not isinstance(size := value.shape[axis], int):
                names[size.value] = name

    def rename(symbol: str | None) -> int | str | None:
        if symbol and symbol.isdecimal():
            return int(symbol)
        return names.get(symbol) if free else symbol

    for value in *graph.inputs, *graph.outputs:
        if value.shape is not None:
            sizes = [it if isinstance(it, int) else rename(it.value) for it in value.shape]
            value.shape = type(value.shape)(sizes)


def _name_nodes(graph: Any) -> None:
    """Names each after its module, as in layer1.0.conv1/Conv. A fused one has only its weights."""
    counts = Counter[str]()
    for node in graph:
        scopes = ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "[]"))
        weights = [it.name for it in node.inputs if it is not None and it.name.endswith(".weight")]
        paths = [*(it.removesuffix(".weight") for it in weights), *reversed(scopes[:-1])]
        if path := next((it for it in paths if it.startswith("model.")), None):
            name = f"{path.removeprefix('model.')}/{node.op_type}"
            node.name = f"{name}_{counts[name]}" if counts[name] else name
            counts[name] += 1


@contextlib.contextmanager
def _evaluating(module: torch.nn.Module) -> Iterator[torch.nn.Module]:
    """Yields it in eval mode, in float32 and on the CPU. The caller's module ends as it began."""
    while isinstance(module, _WRAPPERS) or hasattr(module, "_orig_mod"):  # That is torch.compile's.
        module = module.module if isinstance(module, _WRAPPERS) else module._orig_mod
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
