"""Trains the demo's residual network on Fashion-MNIST and writes fashion_resnet.onnx.

Needs torch and about six minutes on two cores. The result is committed, so the demo needs neither.
"""

import argparse
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

import fashion_mnist

BATCH_SIZE = 128


def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False),
        nn.BatchNorm2d(outputs),
    )


class ResidualBlock(nn.Module):  # type: ignore[misc]  # mypy does not read torch.
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.first = convolution(inputs, outputs, 3, stride)
        self.second = convolution(outputs, outputs, 3)
        keeps_shape = inputs == outputs and stride == 1
        self.shortcut = nn.Identity() if keeps_shape else convolution(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.second(torch.relu(self.first(x))) + self.shortcut(x))


def build_network() -> nn.Module:
    return nn.Sequential(
        convolution(1, 32, 3),
        nn.ReLU(),
        nn.MaxPool2d(2),
        ResidualBlock(32, 32),
        ResidualBlock(32, 64, stride=2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, 10),
    )


def mirror_half(pictures: Tensor) -> Tensor:
    mirrored = torch.rand(len(pictures), 1, 1, 1) < 0.5
    return torch.where(mirrored, pictures.flip(-1), pictures)


def train(network: nn.Module, pictures: Tensor, labels: Tensor, epochs: int) -> None:
    batches = len(pictures) // BATCH_SIZE
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=epochs * batches)
    # Channels last is the faster layout for PyTorch's CPU convolutions.
    network.to(memory_format=torch.channels_last).train()
    for epoch in range(1, epochs + 1):
        total_loss = 0.0
        for batch in torch.randperm(len(pictures)).split(BATCH_SIZE)[:batches]:
            logits = network(mirror_half(pictures[batch]))
            loss = nn.functional.cross_entropy(logits, labels[batch])
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            schedule.step()
            total_loss += loss.item()
        print(f"epoch {epoch} of {epochs}: loss {total_loss / batches:.3f}", flush=True)
    network.eval()


def accuracy(network: nn.Module, pictures: Tensor, labels: Tensor) -> float:
    with torch.no_grad():
        logits = torch.cat([network(batch) for batch in pictures.split(BATCH_SIZE)])
    return float((logits.argmax(1) == labels).float().mean())


def export(network: nn.Module, path: Path) -> None:
    # The tracing exporter folds batch norm, keeps pooling as GlobalAveragePool, and records no
    # stack traces in the file.
    torch.onnx.export(
        network,
        (torch.zeros(1, 1, 28, 28),),
        path,
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=13,
        dynamo=False,
    )
    onnx.checker.check_model(path, full_check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, default=fashion_mnist.DEBIAN_FOLDER, help="Fashion-MNIST's folder"
    )
    parser.add_argument(
        "--output", type=Path, default=Path(__file__).with_name("fashion_resnet.onnx")
    )
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    torch.manual_seed(options.seed)
    network = build_network()
    pictures, labels = map(torch.from_numpy, fashion_mnist.read("train", options.data))
    train(network, pictures, labels, options.epochs)
    pictures, labels = map(torch.from_numpy, fashion_mnist.read("test", options.data))
    print(f"test accuracy: {accuracy(network, pictures, labels):.2%}")
    export(network, options.output)
    print(f"wrote {options.output}")


if __name__ == "__main__":
    main()
