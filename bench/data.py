"""Real models and samples come from the folder that --data or QKIT_DATA names. Any may be absent:

imagenet/calibration/*.jpg         ImageNet pictures that calibrate (100 are used)
imagenet/evaluation/*.jpg          other ImageNet pictures
imagenet/labels.csv                their classes, in the columns file and class_index
classifiers/mobilenetv2.onnx       MobileNetV2, on pictures normalized as for ImageNet
classifiers/squeezenet1_1.onnx     SqueezeNet 1.1, likewise
classifiers/resnet{18,50}.onnx     likewise, in place of timm's from Hugging Face
deployed/{,noisy_}speech.wav       two recordings of speech: mono, 16 bits and 16 kHz
deployed/yolox_nano.onnx           YOLOX-nano at 416x416, a detector
greenwaves/visual_wake.tflite      GreenWaves' visual wake words, on pixels from -1 to 1
mlperf_tiny/kws_dscnn.onnx         MLPerf Tiny's DS-CNN, which spots keywords
mlperf_tiny/kws_mfcc.npz           x: float32 [N, 1, 49, 10]; y: classes [N]
mlperf_tiny/resnet8.onnx           MLPerf Tiny's ResNet-8, on NCHW pixels from 0 to 255
mlperf_tiny/cifar10_test_1000.npz  x: uint8 [N, 32, 32, 3]; y: classes [N]
mlperf_tiny/vww_96.onnx            MLPerf Tiny's visual wake words, on pixels from 0 to 1
mnist/mnist-8.onnx                 the ONNX model zoo's MNIST, on pixels from 0 to 1
mnist/mnist_test_3000.npz          x: uint8 [N, 28, 28]; y: classes [N]
text/sst2_dev.tsv                  SST-2's development set: a sentence, a tab, and 0 or 1
text/stsb_en_dev.csv               STS-B's: two sentences and their similarity
wild/espcn_float.onnx              ESPCN, which enlarges pictures, from QONNX
wild/fastestdet.onnx               FastestDet, a detector
wild/ppocr_cls.onnx                PaddleOCR's classifier of text direction, mobile v2.0
wild/vittrack.onnx                 the OpenCV zoo's ViT tracker
wild/yunet_float.onnx              YuNet-s at 640x640, a face detector
"""

import argparse
import csv
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

Floats = NDArray[np.float32]
Labels = NDArray[np.int64]
Feed = Mapping[str, NDArray[Any]]  # Arrays by input name. The first axis counts samples.
Draw = TypeVar("Draw", Floats, list[Path], list[Feed])
Workload = TypeVar("Workload")

CALIBRATION_DRAWS = 3
CALIBRATION_PICTURES = 100
ARCHIVE_CALIBRATION_SAMPLES = 300
PICTURE_SIDE = 224
SIDE_BEFORE_CROP = 256
WAKE_WIDTH_AND_HEIGHT = (238, 208)
TINY_WAKE_SIDE = 96
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


class UnavailableError(Exception):
    """A model or its samples cannot be had. The message says why."""


@dataclass(frozen=True)
class Samples:
    """Two sets of model inputs with no sample in common. The first axis counts samples."""

    calibration: Floats
    evaluation: Floats
    labels: Labels | None = None  # The classes of the evaluation samples.


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = __doc__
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


def download(kind: str, repository: str, **options: Any) -> Any:
    import transformers  # A machine with random models does without it.

    try:
        return getattr(transformers, kind).from_pretrained(repository, **options)
    except OSError as error:
        raise UnavailableError(f"cannot download {repository}: {error}") from error


def each_available(
    names: Iterable[str], prepare: Callable[[str], Workload]
) -> Iterator[tuple[str, Workload]]:
    """Prepares each model in turn, and skips one whose files cannot be had."""
    for name in names:
        print(f"Measuring {name}", flush=True)
        try:
            workload = prepare(name)
        except UnavailableError as reason:
            print(f"Skipping {name}: {reason}")
            continue
        yield name, workload


def draws(calibration: Draw) -> list[Draw]:
    """Splits the samples into equal parts with none in common."""
    size = len(calibration) // CALIBRATION_DRAWS
    if size == 0:
        raise UnavailableError(f"fewer than {CALIBRATION_DRAWS} samples to calibrate on")
    return [calibration[draw * size : (draw + 1) * size] for draw in range(CALIBRATION_DRAWS)]


def each_sample(feed: Feed) -> list[Feed]:
    """Returns a batch of one for each sample."""
    rows = zip(*feed.values(), strict=True)
    return [{name: x[np.newaxis] for name, x in zip(feed, row, strict=True)} for row in rows]


def imagenet(folder: Path | None, evaluation_count: int) -> Samples:
    calibration, evaluation = choose_pictures(folder, evaluation_count)
    return Samples(
        read_pictures(calibration, _as_imagenet_input),
        read_pictures(evaluation, _as_imagenet_input),
        _read_labels(folder, evaluation),
    )


def wake_pictures(folder: Path | None, evaluation_count: int) -> Samples:
    """ImageNet's pictures, which have no label that says whether they show a person."""
    calibration, evaluation = choose_pictures(folder, evaluation_count)
    return Samples(
        read_pictures(calibration, _as_wake_input), read_pictures(evaluation, _as_wake_input)
    )


def tiny_wake_pictures(folder: Path | None, evaluation_count: int) -> Samples:
    """As wake_pictures, for MLPerf Tiny's model."""
    chosen = choose_pictures(folder, evaluation_count)
    calibration, evaluation = (read_pictures(paths, _as_tiny_wake_input) for paths in chosen)
    return Samples(calibration, evaluation)


def cifar10(folder: Path | None, evaluation_count: int) -> Samples:
    pixels, labels = _read_archive(find(folder, "mlperf_tiny/cifar10_test_1000.npz"))
    return _split(pixels.transpose(0, 3, 1, 2), labels, evaluation_count)


def mnist(folder: Path | None, evaluation_count: int) -> Samples:
    pixels, labels = _read_archive(find(folder, "mnist/mnist_test_3000.npz"))
    return _split(pixels[:, np.newaxis] / np.float32(255), labels, evaluation_count)


def keywords(folder: Path | None, evaluation_count: int) -> Samples:
    clips, labels = _read_archive(find(folder, "mlperf_tiny/kws_mfcc.npz"))
    order = np.random.default_rng(0).permutation(len(clips))  # The file is sorted by word.
    return _split(clips[order], labels[order], evaluation_count)


def synthetic_pictures(evaluation_count: int) -> Samples:
    """Seeded blotches of colour, coarse to fine: white noise would leave most features silent."""
    random = np.random.default_rng(0)
    pictures = []
    for _ in range(CALIBRATION_PICTURES + evaluation_count):
        cells = int(random.integers(4, 64))
        blotches = Image.fromarray(random.integers(0, 256, (cells, cells, 3), np.uint8))
        pictures.append(_as_imagenet_input(blotches))
    samples = np.ascontiguousarray(np.stack(pictures))
    return Samples(samples[:CALIBRATION_PICTURES], samples[CALIBRATION_PICTURES:])


def resized(pictures: Floats, side: int) -> Floats:
    """Scales NCHW pictures, whatever their normalization, to side x side."""
    planes = pictures.reshape(-1, *pictures.shape[2:])
    scaled = [np.asarray(Image.fromarray(plane).resize((side, side))) for plane in planes]
    return np.stack(scaled).reshape(*pictures.shape[:2], side, side)


def choose_pictures(folder: Path | None, evaluation_count: int) -> tuple[list[Path], list[Path]]:
    return (
        _shuffled_pictures(find(folder, "imagenet/calibration"))[:CALIBRATION_PICTURES],
        _shuffled_pictures(find(folder, "imagenet/evaluation"))[:evaluation_count],
    )


def read_pictures(paths: list[Path], as_input: Callable[[Image.Image], Floats]) -> Floats:
    pictures = []
    for path in paths:
        with Image.open(path) as picture:
            pictures.append(as_input(picture))
    return np.ascontiguousarray(np.stack(pictures))


def _split(samples: Floats, labels: Labels, evaluation_count: int) -> Samples:
    samples = np.ascontiguousarray(samples)
    unseen = slice(ARCHIVE_CALIBRATION_SAMPLES, ARCHIVE_CALIBRATION_SAMPLES + evaluation_count)
    return Samples(samples[:ARCHIVE_CALIBRATION_SAMPLES], samples[unseen], labels[unseen])


def _read_archive(path: Path) -> tuple[Floats, Labels]:
    with np.load(path) as archive:
        samples, labels = np.asarray(archive["x"], np.float32), np.asarray(archive["y"], np.int64)
    if len(samples) <= ARCHIVE_CALIBRATION_SAMPLES:
        raise UnavailableError(f"{path} needs more than {ARCHIVE_CALIBRATION_SAMPLES} samples")
    return samples, labels


def _shuffled_pictures(folder: Path) -> list[Path]:
    """ImageNet's names sort by class, so the first few would all be fish and birds."""
    paths = sorted(path for path in folder.iterdir() if path.suffix.lower() in (".jpg", ".jpeg"))
    if not paths:
        raise UnavailableError(f"{folder} has no JPEG pictures")
    return [paths[index] for index in np.random.default_rng(0).permutation(len(paths))]


def _read_labels(folder: Path | None, pictures: list[Path]) -> Labels | None:
    try:
        with find(folder, "imagenet/labels.csv").open(newline="") as file:
            classes = {row["file"]: int(row["class_index"]) for row in csv.DictReader(file)}
    except UnavailableError:
        return None
    return np.array([classes[picture.name] for picture in pictures], np.int64)


def _as_wake_input(picture: Image.Image) -> Floats:
    pixels = np.asarray(picture.convert("RGB").resize(WAKE_WIDTH_AND_HEIGHT), np.float32)
    return np.asarray(pixels / 127.5 - 1, np.float32).transpose(2, 0, 1)


def _as_tiny_wake_input(picture: Image.Image) -> Floats:
    square = ImageOps.fit(picture.convert("RGB"), (TINY_WAKE_SIDE, TINY_WAKE_SIDE))
    return (np.asarray(square, np.float32) / np.float32(255)).transpose(2, 0, 1)


def _as_imagenet_input(picture: Image.Image) -> Floats:
    square = ImageOps.fit(picture.convert("RGB"), (SIDE_BEFORE_CROP, SIDE_BEFORE_CROP))
    centre = ImageOps.crop(square, (SIDE_BEFORE_CROP - PICTURE_SIDE) // 2)
    pixels = np.asarray(centre, np.float32) / np.float32(255)
    normalized = (pixels - IMAGENET_MEAN) / IMAGENET_DEVIATION
    return np.asarray(normalized, np.float32).transpose(2, 0, 1)
