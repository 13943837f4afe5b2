"""ONNX Runtime and OpenVINO, each in its best form."""

import importlib.util
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import onnx
import onnx.version_converter

from bench import cache, models, runners
from bench.data import Floats
from bench.runners import Runner

PER_CHANNEL_OPSET = 13
PER_CHANNEL_IR_VERSION = 7


def import_without_telemetry(name: str) -> ModuleType:
    """The peers report usage from the moment of import, and a benchmark should send nothing."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    # OpenVINO and NNCF fall back to a stub when this package cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    return importlib.import_module(name)


onnxruntime = import_without_telemetry("onnxruntime")
quantization = import_without_telemetry("onnxruntime.quantization")
# Where OpenVINO is not installed, networks race against ONNX Runtime alone.
HAS_OPENVINO = importlib.util.find_spec("openvino") is not None
openvino: Any = import_without_telemetry("openvino") if HAS_OPENVINO else None
HAS_BF16 = HAS_OPENVINO and "BF16" in openvino.Core().get_property(
    "CPU", "OPTIMIZATION_CAPABILITIES"
)


def start_onnxruntime(model: Path, threads: int, exact: bool = False) -> Runner:
    return runners.from_session(onnxruntime_session(model, threads, exact))


def onnxruntime_session(
    model: Path,
    threads: int,
    exact: bool = False,
    sizes: Mapping[str, int] | None = None,
    optimized: Path | None = None,
) -> Any:
    """`sizes` fixes symbolic dimensions, by name. `optimized` gets the graph that it runs."""
    options = onnxruntime.SessionOptions()
    for dimension, size in (sizes or {}).items():
        options.add_free_dimension_override_by_name(dimension, size)
    options.intra_op_num_threads = threads
    if optimized:
        options.optimized_model_filepath = str(optimized)
        options.log_severity_level = 3  # It warns that the file suits only this machine.
    if exact:
        options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def start_openvino(model: object, threads: int, share_outputs: bool = False) -> Runner:
    """Takes a file or an openvino.Model. A shared output saves a copy, and lasts one call."""
    request = compile_openvino(model, threads).create_infer_request()

    def run(batch: Floats) -> Floats:
        output: Floats = request.infer(batch, share_inputs=True, share_outputs=share_outputs)[0]
        return output

    return run


def start_bound_openvino(model: Path, threads: int, precision: str = "f32") -> Runner:
    """Binds an input array only when it is a new one, which saves a tenth on a tiny network."""
    request = compile_openvino(model, threads, precision).create_infer_request()
    output: Floats = request.get_output_tensor().data
    bound = None

    def run(batch: Floats) -> Floats:
        nonlocal bound
        if batch is not bound:
            request.set_input_tensor(openvino.Tensor(batch, shared_memory=True))
            bound = batch
        request.infer(share_outputs=True)
        return output.copy()

    return run


def compile_openvino(model: object, threads: int, precision: str = "f32") -> Any:
    """`precision` is for what is not int8. Some CPUs default to bf16, which is another model."""
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": precision,
    }
    return openvino.Core().compile_model(model, "CPU", settings)


@dataclass(frozen=True)
class Peer:
    """A runtime in one configuration. `start` takes a model file and a thread count."""

    name: str
    is_int8: bool
    start: Callable[[Path, int], Runner]


PEERS = [
    Peer("ONNX Runtime fp32", False, start_onnxruntime),
    Peer("ONNX Runtime int8", True, start_onnxruntime),
    Peer("ONNX Runtime int8, exact mode", True, partial(start_onnxruntime, exact=True)),
]
if HAS_OPENVINO:
    PEERS.append(Peer("OpenVINO fp32", False, start_bound_openvino))
    PEERS.append(Peer("OpenVINO int8", True, start_bound_openvino))
if HAS_BF16:
    PEERS.append(Peer("OpenVINO int8+bf16", True, partial(start_bound_openvino, precision="bf16")))


def float_file(name: str, model: onnx.ModelProto) -> Path:
    """Returns the model as the peers like it best, after ONNX Runtime's own pre-processing."""

    def write(path: Path) -> None:
        source = path.with_name("source.onnx")
        onnx.save(_modernized_for_one_sample(model), source)
        # ONNX's own shape inference is enough once every extent is fixed.
        quantization.quant_pre_process(source, path, skip_symbolic_shape=True)
        prepared = onnx.load(path)
        _flatten_gemm_biases(prepared.graph)
        onnx.save(prepared, path)

    key = cache.fingerprint(model.SerializeToString(), onnxruntime.__version__.encode())
    return cache.file(f"{name}.fp32.{key}.onnx", write)


def exact_logits(model: Path, samples: Floats) -> Floats:
    """Runs a cached file in ONNX Runtime's exact mode, where no sum saturates."""

    def write(path: Path) -> None:
        np.save(path, runners.run_each(start_onnxruntime(model, 1, exact=True), samples))

    key = cache.fingerprint(samples.tobytes(), onnxruntime.__version__.encode())
    logits: Floats = np.load(cache.file(f"{model.stem}.logits.{key}.npy", write))
    return logits


def _flatten_gemm_biases(graph: onnx.GraphProto) -> None:
    """Pre-processing can leave a bias of shape [1, N], on which ONNX Runtime's quantizer fails."""
    biases = {name for node in graph.node if node.op_type == "Gemm" for name in node.input[2:]}
    for tensor in graph.initializer:
        if tensor.name in biases and len(tensor.dims) == 2 and tensor.dims[0] == 1:
            del tensor.dims[0]
            for stale in [value for value in graph.value_info if value.name == tensor.name]:
                graph.value_info.remove(stale)


def _modernized_for_one_sample(original: onnx.ModelProto) -> onnx.ModelProto:
    model = onnx.ModelProto()
    model.CopyFrom(original)
    opset = next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
    if opset < PER_CHANNEL_OPSET:
        model = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
    model.ir_version = max(model.ir_version, PER_CHANNEL_IR_VERSION)

    # A weight listed as an input can be overridden, so no runtime would fold or pack it.
    input_names = models.input_names(model)
    for index in reversed(range(len(model.graph.input))):
        if model.graph.input[index].name not in input_names:
            del model.graph.input[index]

    # OpenVINO is slower on dynamic shapes.
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = 1
    return model
