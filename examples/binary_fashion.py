"""Trains one network on Fashion-MNIST twice, in float and binary, and compiles both.

Needs torch and a few minutes on two cores.
"""

import argparse
import copy
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

import fashion_mnist
import qkit
import qkit.torch
from train_fashion_resnet import BATCH_SIZE, train

CALIBRATION_PICTURES = 300
TEST_BATCH_SIZE = 100


def block(inputs: int, outputs: int, size: int, stride: int, padding: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]


def build_network() -> nn.Module:
    # Strides take the place of pools, and a 4x4 convolution that of a dense layer, so that bits
    # pass straight from each binary layer to the next.
    return nn.Sequential(
        *block(1, 32, 3, stride=2, padding=1),
        *block(32, 64, 3, stride=2, padding=1),
        *block(64, 64, 3, stride=1, padding=1),
        *block(64, 128, 3, stride=2, padding=1),
        *block(128, 128, 4, stride=1, padding=0),
        nn.Flatten(),
        nn.Linear(128, 10),
    )


def binarize_afterwards(network: nn.Module, pictures: Tensor) -> nn.Module:
    """Gives it its best chance: scales and batch norm adapt to the data, but no weight does."""
    binary = qkit.torch.binarize(copy.deepcopy(network)).train()
    with torch.no_grad():
        for batch in pictures.split(BATCH_SIZE)[:50]:
            binary(batch)
    return binary.eval()


def to_model(network: nn.Module, pictures: Tensor) -> qkit.Model:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "network.onnx")
        qkit.torch.export(network, pictures[:1], path)
        return qkit.load(path)


def count_kilobytes(model: qkit.Model) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.qkit")
        model.save(path)
        return path.stat().st_size / 1000


def classify_in_pytorch(network: nn.Module, pictures: Tensor) -> NDArray[Any]:
    with torch.no_grad():
        logits = [network(batch).numpy() for batch in pictures.split(TEST_BATCH_SIZE)]
    return np.asarray(np.concatenate(logits).argmax(axis=1))


def classify(model: qkit.Model, pictures: Tensor) -> tuple[NDArray[Any], float]:
    """Returns the classes, and the seconds of the fastest of some passes. The first compiles."""
    session = qkit.Session(model)
    batches = [{"input": batch.numpy()} for batch in pictures.split(TEST_BATCH_SIZE)]
    times = []
    for _ in range(4):
        start = time.perf_counter()
        logits = [session.run(None, feeds)[0] for feeds in batches]
        times.append(time.perf_counter() - start)
    return np.concatenate(logits).argmax(axis=1), min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, default=fashion_mnist.DEBIAN_FOLDER, help="Fashion-MNIST's folder"
    )
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--pictures", type=int, default=60_000, help="use no more of each split")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.epochs < 1 or options.pictures < BATCH_SIZE:
        parser.error(f"it takes at least one epoch and {BATCH_SIZE} pictures")
    pictures, labels, test_pictures, test_labels = (
        torch.from_numpy(array[: options.pictures])
        for split in ("train", "test")
        for array in fashion_mnist.read(split, options.data)
    )

    torch.manual_seed(options.seed)
    floats, binary = build_network(), qkit.torch.binarize(build_network())
    for name, network in [("float", floats), ("binary", binary)]:
        print(f"Training the {name} network...", flush=True)
        train(network, pictures, labels, options.epochs)

    samples = pictures[:CALIBRATION_PICTURES].numpy()
    float_model = to_model(floats, pictures)
    int8_model = qkit.quantize(float_model, samples)
    # Without data, only the binary layers change. Rounding the first layer to int8 would flip
    # the bits that lie near a threshold, and each layer after it would flip more.
    binary_model = qkit.quantize(to_model(binary, pictures))

    print(f"\nOne architecture on {len(test_pictures):,} test pictures of Fashion-MNIST\n")
    print("model   accuracy  as PyTorch      size  pictures/s")
    for name, network, model in [
        ("float", floats, float_model),
        ("int8", floats, int8_model),
        ("binary", binary, binary_model),
    ]:
        classes, seconds = classify(model, test_pictures)
        accuracy = np.mean(classes == test_labels.numpy())
        agreement = np.mean(classes == classify_in_pytorch(network, test_pictures))
        print(
            f"{name:6}  {accuracy:8.2%}  {agreement:10.2%}  {count_kilobytes(model):5,.0f} kB  "
            f"{len(classes) / seconds:10,.0f}"
        )

    classes = classify_in_pytorch(binarize_afterwards(floats, pictures), test_pictures)
    accuracy = np.mean(classes == test_labels.numpy())
    print(f"\nBinarized after its training, the float network scores {accuracy:.2%}")


if __name__ == "__main__":
    main()
