"""Prepares one network in every contender's form, and its inputs under each condition."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import qkit
from bench import data, models, peers, quantizers
from bench.data import Floats
from bench.latency import artifacts, shapes
from bench.latency.conditions import IMAGENET_MODELS, Condition

QUICK_SAMPLES = 4


@dataclass(frozen=True)
class Workload:
    """qkit's two models serve every condition. The peers' files are for one sample of own size."""

    name: str
    float_model: qkit.Model
    int8_model: qkit.Model
    int8_file: Path
    peer_float_file: Path
    peer_int8_file: Path
    samples: Floats  # None of them calibrated.
    is_synthetic: bool

    def batch(self, condition: Condition) -> Floats:
        batch = self.samples[np.arange(condition.batch) % len(self.samples)]
        return batch if condition.side is None else data.resized(batch, condition.side)

    def peer_file(self, is_int8: bool, shape: tuple[int, ...]) -> Path:
        path = self.peer_int8_file if is_int8 else self.peer_float_file
        return path if shape == self.samples[:1].shape else shapes.static_file(path, shape)


def prepare(
    name: str, data_folder: Path | None, sample_count: int, reuse: bool, quick: bool = False
) -> Workload:
    source = models.load(name, data_folder)
    try:
        samples, is_synthetic = models.samples(name, data_folder, sample_count), False
    except data.UnavailableError as reason:
        if name not in IMAGENET_MODELS:
            raise
        print(f"{name}: the pictures are synthetic, so SQNR is a rough guide, because {reason}")
        samples, is_synthetic = data.synthetic_pictures(sample_count), True

    calibration = samples.calibration[: QUICK_SAMPLES if quick else None]
    open_source = shapes.with_open_extents(source, any_size=name in IMAGENET_MODELS)
    int8_file = artifacts.int8_file(name, open_source, calibration, reuse, quick)
    peer_float_file = peers.float_file(name, source)
    return Workload(
        name=name,
        float_model=qkit.load(open_source),
        int8_model=qkit.load(int8_file),
        int8_file=int8_file,
        peer_float_file=peer_float_file,
        # OpenVINO runs this file too, as fast as one from its own quantizer, NNCF.
        peer_int8_file=quantizers.int8_file(quantizers.MIN_MAX, peer_float_file, calibration),
        samples=samples.evaluation,
        is_synthetic=is_synthetic,
    )
