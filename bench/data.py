"""Real models and samples come from the folder that --data or QKIT_DATA names. Any may be absent:

imagenet/calibration/*.jpg         ImageNet pictures that calibrate (100 are used)
imagenet/evaluation/*.jpg          other ImageNet pictures
classifiers/squeezenet1_1.onnx     SqueezeNet 1.1, on pictures normalized as for ImageNet
mlperf_tiny/resnet8.onnx           MLPerf Tiny's ResNet-8, on NCHW pixels from 0 to 255
mlperf_tiny/cifar10_test_1000.npz  x: uint8 [N, 32, 32, 3]
mnist/mnist-8.onnx                 the ONNX model zoo's MNIST, on pixels from 0 to 1
mnist/mnist_test_3000.npz          x: uint8 [N, 28, 28]
"""

import argparse
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

Floats = NDArray[np.float32]

CALIBRATION_PICTURES = 100
ARCHIVE_CALIBRATION_SAMPLES = 300
PICTURE_SIDE = 224
SIDE_BEFORE_CROP = 256
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


class UnavailableError(Exception):
    """A model or its samples cannot be had. The message says why."""


@dataclass(frozen=True)
class Samples:
    """Two sets of model inputs with no sample in common. The first axis counts samples."""

    calibration: Floats
    evaluation: Floats


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("QKIT_DATA") or None,
        metavar="DIR",
        help="the folder of real models and samples (default: $QKIT_DATA)",
    )


def find(folder: Path | None, relative_path: str) -> Path:
    if folder is None:
        raise UnavailableError(f"{relative_path} needs a data folder (--data or QKIT_DATA)")
    path = folder / relative_path
    if not path.exists():
        raise UnavailableError(f"{path} does not exist")
    return path


def imagenet(folder: Path | None, evaluation_count: int) -> Samples:
    return Samples(
        _read_pictures(find(folder, "imagenet/calibration"), CALIBRATION_PICTURES),
        _read_pictures(find(folder, "imagenet/evaluation"), evaluation_count),
    )


def cifar10(folder: Path | None, evaluation_count: int) -> Samples:
    pixels = _read_archive(find(folder, "mlperf_tiny/cifar10_test_1000.npz"))
    return _split(pixels.transpose(0, 3, 1, 2), ARCHIVE_CALIBRATION_SAMPLES, evaluation_count)


def mnist(folder: Path | None, evaluation_count: int) -> Samples:
    pixels = _read_archive(find(folder, "mnist/mnist_test_3000.npz"))
    scaled = pixels[:, np.newaxis] / np.float32(255)
    return _split(scaled, ARCHIVE_CALIBRATION_SAMPLES, evaluation_count)


def synthetic_pictures(evaluation_count: int) -> Samples:
    """Seeded blotches of colour, coarse to fine: white noise would leave most features silent."""
    random = np.random.default_rng(0)
    pictures = []
    for _ in range(CALIBRATION_PICTURES + evaluation_count):
        cells = int(random.integers(4, 64))
        blotches = Image.fromarray(random.integers(0, 256, (cells, cells, 3), np.uint8))
        pictures.append(_as_imagenet_input(blotches))
    return _split(np.stack(pictures), CALIBRATION_PICTURES, evaluation_count)


def _split(samples: Floats, calibration_count: int, evaluation_count: int) -> Samples:
    samples = np.ascontiguousarray(samples[: calibration_count + evaluation_count])
    return Samples(samples[:calibration_count], samples[calibration_count:])


def _read_archive(path: Path) -> Floats:
    with np.load(path) as archive:
        pixels = np.asarray(archive["x"], np.float32)
    if len(pixels) <= ARCHIVE_CALIBRATION_SAMPLES:
        raise UnavailableError(f"{path} needs more than {ARCHIVE_CALIBRATION_SAMPLES} samples")
    return pixels


def _read_pictures(folder: Path, count: int) -> Floats:
    paths = sorted(path for path in folder.iterdir() if path.suffix.lower() in (".jpg", ".jpeg"))
    if not paths:
        raise UnavailableError(f"{folder} has no JPEG pictures")
    # ImageNet's names sort by class, so the first few would all be fish and birds.
    chosen = np.random.default_rng(0).permutation(len(paths))[:count]
    pictures = []
    for index in chosen:
        with Image.open(paths[index]) as picture:
            pictures.append(_as_imagenet_input(picture))
    return np.ascontiguousarray(np.stack(pictures))


def _as_imagenet_input(picture: Image.Image) -> Floats:
    square = ImageOps.fit(picture.convert("RGB"), (SIDE_BEFORE_CROP, SIDE_BEFORE_CROP))
    centre = ImageOps.crop(square, (SIDE_BEFORE_CROP - PICTURE_SIDE) // 2)
    pixels = np.asarray(centre, np.float32) / np.float32(255)
    normalized = (pixels - IMAGENET_MEAN) / IMAGENET_DEVIATION
    return np.asarray(normalized, np.float32).transpose(2, 0, 1)
