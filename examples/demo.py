"""Quantizes a small residual network and compares it with the float original."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import fashion_mnist
import qkit

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "--data", type=Path, default=fashion_mnist.DEBIAN_FOLDER, help="Fashion-MNIST's folder"
)
data_folder = parser.parse_args().data
training_pictures, _ = fashion_mnist.read("train", data_folder)
test_pictures, test_labels = fashion_mnist.read("test", data_folder)

float_model = qkit.load(Path(__file__).with_name("fashion_resnet.onnx"))
int8_model = qkit.quantize(float_model, training_pictures[:300])

print(f"A residual network on the {len(test_pictures):,} test pictures of Fashion-MNIST\n")
print("model  accuracy     size  pictures/s  target")
for name, model in [("float", float_model), ("int8", int8_model)]:
    session = qkit.Session(model)
    session.run(None, {"image": test_pictures[:1]})  # The first run compiles.

    start = time.perf_counter()
    logits = [session.run(None, {"image": batch})[0] for batch in np.split(test_pictures, 100)]
    speed = len(test_pictures) / (time.perf_counter() - start)
    accuracy = np.mean(np.concatenate(logits).argmax(axis=1) == test_labels)

    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder) / "model.qkit"
        model.save(saved)
        kilobytes = saved.stat().st_size / 1000

    print(f"{name:5}  {accuracy:8.2%}  {kilobytes:4.0f} kB  {speed:10,.0f}  {session.target}")
