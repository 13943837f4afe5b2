"""A sentence encoder in ONNX Runtime and OpenVINO, each in its best forms."""

import contextlib
import importlib.util
import io
import logging
from collections.abc import Callable
from functools import partial
from importlib import metadata
from pathlib import Path

import onnx

from bench import cache, data, peers
from bench.data import Feed
from bench.peers import quantization
from bench.random_encoder import AXES, HEADS, WIDTH
from bench.sessions import Session

FLOAT = "ORT fp32"
HAS_OPENVINO = peers.HAS_OPENVINO and importlib.util.find_spec("nncf") is not None
DISTRIBUTIONS = ("onnxruntime", "openvino", "nncf") if HAS_OPENVINO else ("onnxruntime",)
LEGEND = """\
ORT int8        quantize_dynamic with int8 weights, after quant_pre_process.
ORT fused int8  The same, after the optimizer of onnxruntime.transformers.
OV int8         OpenVINO, if it and NNCF are installed, on NNCF's file for a transformer.
OV int8+bf16    The same with bf16 for all else, on a CPU that has it."""


# Takes a thread count and the inputs' shape.
Start = Callable[[int, tuple[int, ...]], Session]


def prepare(source: Path, calibration: Feed) -> dict[str, Start]:
    forms: dict[str, Start] = {
        FLOAT: partial(_start_onnxruntime, source),
        "ORT int8": partial(_start_onnxruntime, _dynamic_int8_file(source, _pre_process)),
        "ORT fused int8": partial(_start_onnxruntime, _dynamic_int8_file(source, _fuse)),
    }
    if HAS_OPENVINO:
        file = _nncf_file(source, calibration)
        forms["OV int8"] = partial(_start_openvino, file, "f32")
        if peers.HAS_BF16:
            forms["OV int8+bf16"] = partial(_start_openvino, file, "bf16")
    return forms


def _start_onnxruntime(file: Path, threads: int, shape: tuple[int, ...]) -> Session:
    return peers.onnxruntime_session(file, threads, sizes=dict(zip(AXES, shape, strict=True)))


def _start_openvino(file: Path, precision: str, threads: int, shape: tuple[int, ...]) -> Session:
    model = peers.openvino.Core().read_model(file)
    model.reshape({port.any_name: shape for port in model.inputs})
    return peers.OpenVinoSession(model, threads, precision)


def _nncf_file(source: Path, calibration: Feed) -> Path:
    def write(path: Path) -> None:
        nncf = peers.import_without_telemetry("nncf")
        nncf.set_log_level(logging.ERROR)
        feeds = data.each_sample(calibration)
        with contextlib.redirect_stdout(io.StringIO()):
            model = nncf.quantize(
                peers.openvino.Core().read_model(source),
                nncf.Dataset(feeds),
                subset_size=len(feeds),
                model_type=nncf.ModelType.TRANSFORMER,
            )
        peers.openvino.save_model(model, path, compress_to_fp16=False)
        weights = path.with_suffix(".bin")
        weights.replace(cache.FOLDER / weights.name)

    samples = (array.tobytes() for array in calibration.values())
    key = cache.fingerprint(source.read_bytes(), *samples, metadata.version("nncf").encode())
    return cache.file(f"minilm.nncf.{key}.xml", write)


def _dynamic_int8_file(source: Path, prepare: Callable[[Path, Path], None]) -> Path:
    def write(path: Path) -> None:
        prepared = path.with_name("prepared.onnx")
        prepare(source, prepared)
        quantization.quantize_dynamic(
            prepared,
            path,
            weight_type=quantization.QuantType.QInt8,
            # ONNX cannot infer the types that follow a fused op.
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )

    recipe = (prepare.__name__, peers.onnxruntime.__version__)
    key = cache.fingerprint(source.read_bytes(), repr(recipe).encode())
    return cache.file(f"minilm.dynamic.{key}.onnx", write)


def _pre_process(source: Path, path: Path) -> None:
    # Symbolic shape inference fails on this model.
    quantization.quant_pre_process(source, path, skip_symbolic_shape=True)


def _fuse(source: Path, path: Path) -> None:
    optimizer = peers.import_without_telemetry("onnxruntime.transformers.optimizer")
    fused = optimizer.optimize_model(str(source), "bert", num_heads=HEADS, hidden_size=WIDTH)
    fused.save_model_to_file(str(path))
