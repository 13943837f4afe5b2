"""Caches qkit's quantized models, and what a slow target makes of them."""

import functools
import time
from pathlib import Path

import numpy as np
import onnx

import qkit
from bench import cache, sessions
from bench.data import Floats
from bench.options import PLAIN


def int8_file(
    name: str, source: onnx.ModelProto, calibration: Floats, reuse: bool, quick: bool = False
) -> Path:
    """Only with `reuse` may the file be from another build of qkit."""

    def write(path: Path) -> None:
        model = qkit.load(source)
        start = time.perf_counter()
        statistics = qkit.calibrate(model, calibration)
        calibrated = time.perf_counter()
        qkit.quantize(model, statistics, **(PLAIN if quick else {})).save(path)
        print(
            f"{name}: qkit calibrates on {len(calibration)} samples in {calibrated - start:.1f} s, "
            f"and quantizes in {time.perf_counter() - calibrated:.1f} s",
            flush=True,
        )

    key = cache.fingerprint(source.SerializeToString(), calibration.tobytes())
    stem = f"{name}.{'plain' if quick else 'int8'}.{key}"
    current = f"{stem}.{_build_fingerprint()}.qkit"
    others = [path for path in cache.FOLDER.glob(f"{stem}.*.qkit") if path.name != current]
    if reuse and others and not (cache.FOLDER / current).exists():
        print(f"{name}: reusing the model that another build of qkit quantized")
        return others[0]
    path = cache.file(current, write)
    for stale in others:
        stale.unlink(missing_ok=True)
    return path


def witnessed(model: Path, batch: Floats, target: str) -> Floats:
    """A model fixes every bit, so this holds for any build that quantizes to the same bytes."""

    def write(path: Path) -> None:
        np.save(path, sessions.logits(qkit.Session(model, target), batch))

    key = cache.fingerprint(model.read_bytes(), batch.tobytes())
    name = f"{model.name.partition('.')[0]}.{target}.{key}.npy"
    logits: Floats = np.load(cache.file(name, write))
    return logits


@functools.cache
def _build_fingerprint() -> str:
    package = Path(qkit.__file__).parent
    files = sorted([*package.rglob("*.py"), *package.glob("*.so")])
    return cache.fingerprint(*(file.read_bytes() for file in files))
