"""A transformer in ONNX Runtime and OpenVINO, each in its best forms."""

import contextlib
import importlib.util
import io
import logging
from collections.abc import Callable
from functools import partial
from importlib import metadata
from pathlib import Path

import onnx

from bench import cache, peers
from bench.data import Feed
from bench.peers import quantization
from bench.sessions import Session
from bench.transformer_models import Workload

FLOAT = "ORT fp32"
HAS_OPENVINO = peers.HAS_OPENVINO and importlib.util.find_spec("nncf") is not None
DISTRIBUTIONS = ("onnxruntime", "openvino", "nncf") if HAS_OPENVINO else ("onnxruntime",)
LEGEND = """\
ORT int8        quantize_dynamic of the matmuls, with int8 weights.
ORT fused int8  The same, after the optimizer of onnxruntime.transformers.
OV int8         OpenVINO, if it and NNCF are installed, on NNCF's file for a transformer.
OV int8+bf16    The same with bf16 for all else, on a CPU that has it."""

# Takes a thread count, and a feed whose shapes are to be fixed, or None to leave them free.
Start = Callable[[int, Feed | None], Session]


def prepare(workload: Workload) -> dict[str, Start]:
    forms: dict[str, Start] = {
        FLOAT: partial(_start_onnxruntime, workload.file),
        "ORT int8": partial(_start_onnxruntime, _dynamic_int8_file(workload, fuses=False)),
        "ORT fused int8": partial(_start_onnxruntime, _dynamic_int8_file(workload, fuses=True)),
    }
    if HAS_OPENVINO:
        file = _nncf_file(workload.file, workload.draws[0])
        forms["OV int8"] = partial(_start_openvino, file, "f32")
        if peers.HAS_BF16:
            forms["OV int8+bf16"] = partial(_start_openvino, file, "bf16")
    return forms


def _start_onnxruntime(file: Path, threads: int, feed: Feed | None) -> Session:
    sizes = {
        dim.dim_param: size
        for port in (onnx.load(file).graph.input if feed else [])
        for dim, size in zip(
            port.type.tensor_type.shape.dim, (feed or {})[port.name].shape, strict=True
        )
        if dim.dim_param
    }
    return peers.onnxruntime_session(file, threads, sizes=sizes)


def _start_openvino(file: Path, precision: str, threads: int, feed: Feed | None) -> Session:
    model = peers.openvino.Core().read_model(file)
    if feed:
        model.reshape({name: array.shape for name, array in feed.items()})
    return peers.OpenVinoSession(model, threads, precision)


def _nncf_file(source: Path, calibration: list[Feed]) -> Path:
    def write(path: Path) -> None:
        nncf = peers.import_without_telemetry("nncf")
        nncf.set_log_level(logging.ERROR)
        with contextlib.redirect_stdout(io.StringIO()):
            model = nncf.quantize(
                peers.openvino.Core().read_model(source),
                nncf.Dataset(calibration),
                subset_size=len(calibration),
                model_type=nncf.ModelType.TRANSFORMER,
            )
        peers.openvino.save_model(model, path, compress_to_fp16=False)
        weights = path.with_suffix(".bin")
        weights.replace(cache.FOLDER / weights.name)

    samples = (array.tobytes() for feed in calibration for array in feed.values())
    key = cache.fingerprint(*samples, metadata.version("nncf").encode())
    return cache.file(f"{source.stem}.nncf.{key}.xml", write)


def _dynamic_int8_file(workload: Workload, fuses: bool) -> Path:
    def write(path: Path) -> None:
        if fuses:
            optimizer = peers.import_without_telemetry("onnxruntime.transformers.optimizer")
            model = optimizer.optimize_model(str(workload.file), **workload.layout).model
        else:
            model = onnx.load(workload.file)
        # The quantizer transposes some weights, and then trips over their stated shapes.
        del model.graph.value_info[:]
        quantization.quantize_dynamic(
            model,
            path,
            # Its integer convolutions are slower than its float ones.
            op_types_to_quantize=["MatMul", "Attention"],
            weight_type=quantization.QuantType.QInt8,
            # ONNX cannot infer the types that follow a fused op.
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )

    key = cache.fingerprint(repr((fuses, peers.onnxruntime.__version__)).encode())
    return cache.file(f"{workload.file.stem}.dynamic.{key}.onnx", write)
