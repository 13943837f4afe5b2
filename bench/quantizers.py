"""The peers' quantizers. Each turns a float ONNX file into a QDQ one."""

import contextlib
import io
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path

import numpy as np
import onnx

from bench import cache, data, models, peers
from bench.data import Feed, Floats
from bench.peers import quantization

# With its default, as many bins as levels, the entropy method can choose nothing but min/max.
# Its search is in Python, and takes four times as long with twice these bins.
ENTROPY_SETTINGS = {"num_bins": 512, "num_quantized_bins": 256}
# ONNX Runtime holds every tensor of a chunk at once: 100 MB a picture for ResNet-50.
CHUNK_SAMPLES = 20


@dataclass(frozen=True)
class Quantizer:
    """`write` takes the float file, the calibration samples and the file to write."""

    name: str
    distribution: str
    write: Callable[..., None]
    settings: Mapping[str, int | str]


def int8_file(quantizer: Quantizer, float_path: Path, calibration: Floats | Feed) -> Path:
    if isinstance(calibration, np.ndarray):
        calibration = {models.input_name(onnx.load(float_path)): calibration}
    recipe = (quantizer.distribution, metadata.version(quantizer.distribution), quantizer.settings)
    samples = (array.tobytes() for array in calibration.values())
    key = cache.fingerprint(float_path.name.encode(), *samples, repr(recipe).encode())
    write = partial(
        quantizer.write, float_path, data.each_sample(calibration), **quantizer.settings
    )
    return cache.file(f"{float_path.name.partition('.')[0]}.int8.{key}.onnx", write)


def _with_onnxruntime(
    float_path: Path, feeds: list[Feed], path: Path, method: str, **settings: int
) -> None:
    """Writes u8 activations, and s8 weights per channel."""
    # quantize_static cannot pass on a number of bins, so calibration is a step of its own.
    calibrator = quantization.create_calibrator(
        float_path,
        augmented_model_path=str(path.with_name("augmented.onnx")),
        calibrate_method=quantization.CalibrationMethod[method],
        extra_options=settings,
    )
    ranges = path.with_name("ranges.json")
    with contextlib.redirect_stdout(io.StringIO()):
        for start in range(0, len(feeds), CHUNK_SAMPLES):
            calibrator.collect_data(_Reader(feeds[start : start + CHUNK_SAMPLES]))
        quantization.calibrate.save_tensors_data(calibrator.compute_data(), ranges)
    quantization.quantize_static(
        float_path,
        path,
        calibration_cache_path=ranges,
        calibrate_method=quantization.CalibrationMethod[method],
        quant_format=quantization.QuantFormat.QDQ,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
        per_channel=True,
    )


def _with_nncf(float_path: Path, feeds: list[Feed], path: Path) -> None:
    """Uses the defaults of NNCF's ONNX back end, which include bias correction."""
    nncf = peers.import_without_telemetry("nncf")  # Slow, and needless once the file is cached.
    nncf.set_log_level(logging.ERROR)
    with contextlib.redirect_stdout(io.StringIO()):
        model = nncf.quantize(onnx.load(float_path), nncf.Dataset(feeds))
    onnx.save(model, path)


class _Reader:
    def __init__(self, feeds: list[Feed]) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self._feeds, None)


def _onnxruntime(name: str, **settings: int | str) -> Quantizer:
    return Quantizer(f"ORT {name}", "onnxruntime", _with_onnxruntime, settings)


MIN_MAX = _onnxruntime("min/max", method="MinMax")
ONNXRUNTIME = [
    MIN_MAX,
    _onnxruntime("percentile", method="Percentile"),
    _onnxruntime("entropy", method="Entropy", **ENTROPY_SETTINGS),
]
NNCF = Quantizer("NNCF", "nncf", _with_nncf, {})
ALL = [*ONNXRUNTIME, NNCF]
