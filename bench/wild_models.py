"""Networks as people deploy them. ImageNet's pictures stand in for the data of each."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from PIL import Image, ImageOps

from bench import data, models
from bench.data import Feed, Floats


@dataclass(frozen=True)
class Network:
    title: str
    file: str
    inputs: Mapping[str, Callable[[Image.Image], Floats]]
    resized: bool = False  # The file declares another size than the pictures have.
    parts: tuple[slice, ...] = (slice(None),)  # Along the last axis, such as boxes and scores.


def _pixels(
    picture: Image.Image,
    width: int,
    height: int,
    mean: float | Floats = 0,
    deviation: float | Floats = 1,
    bgr: bool = False,
) -> Floats:
    pixels = np.asarray(picture.convert("RGB").resize((width, height)), np.float32)
    pixels = pixels[..., ::-1] if bgr else pixels
    return np.asarray((pixels - mean) / deviation, np.float32).transpose(2, 0, 1)


def _tracked(picture: Image.Image, side: int) -> Floats:
    """The template is the centre of the search region, at the same scale."""
    region = ImageOps.crop(picture.resize((256, 256)), (256 - side) // 2)
    return _pixels(region, side, side, 255 * data.IMAGENET_MEAN, 255 * data.IMAGENET_DEVIATION)


NETWORKS = {
    "yunet": Network(
        "YuNet",
        "wild/yunet_float.onnx",
        {"input": partial(_pixels, width=640, height=640, bgr=True)},
    ),
    "fastestdet": Network(
        "FastestDet",
        "wild/fastestdet.onnx",
        {"input.1": partial(_pixels, width=352, height=352, deviation=255, bgr=True)},
    ),
    "ppocr": Network(
        "PP-OCR direction",
        "wild/ppocr_cls.onnx",
        {"x": partial(_pixels, width=192, height=48, mean=127.5, deviation=127.5, bgr=True)},
    ),
    "vittrack": Network(
        "ViT tracker",
        "wild/vittrack.onnx",
        {"template": partial(_tracked, side=128), "search": partial(_tracked, side=256)},
    ),
    "espcn": Network(
        "ESPCN",
        "wild/espcn_float.onnx",
        {"input": partial(_pixels, width=224, height=224, deviation=255)},
        resized=True,
    ),
    "yolox": Network(
        "YOLOX-nano",
        "deployed/yolox_nano.onnx",
        {"images": partial(_pixels, width=416, height=416, bgr=True)},
        parts=(slice(4), slice(4, None)),
    ),
}


def load(name: str, folder: Path | None) -> onnx.ModelProto:
    """Returns the model without a softmax that is its last node."""
    network = NETWORKS[name]
    model = onnx.load(data.find(folder, network.file))
    models.cut_final_softmax(model.graph)
    return models.with_shapes_of(model, evaluation(name, folder, 1)) if network.resized else model


def calibration(name: str, folder: Path | None) -> Iterator[Feed]:
    """Yields each calibration draw."""
    paths, _ = data.choose_pictures(folder, 0)
    return (_read(name, draw) for draw in data.draws(paths))


def evaluation(name: str, folder: Path | None, count: int) -> Feed:
    _, paths = data.choose_pictures(folder, count)
    return _read(name, paths)


def _read(name: str, paths: list[Path]) -> Feed:
    inputs = NETWORKS[name].inputs
    return {port: data.read_pictures(paths, as_input) for port, as_input in inputs.items()}
