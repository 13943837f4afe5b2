"""Trains a small recommender, then takes its tables to 4 bits and its dense layers to int8."""

import argparse
import logging
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import clicks
import qkit

try:
    import onnxscript  # noqa: F401 (PyTorch's exporter needs it)
    import torch
except ImportError as missing:
    raise SystemExit(f"this example needs {missing.name}: run ./dev install torch") from None

WIDTH = 64
BATCH = 512
CALIBRATION_BATCHES = 16


class Recommender(torch.nn.Module):  # type: ignore[misc]
    """Like DLRM: tables and a small MLP make vectors, which interact and feed a larger MLP."""

    def __init__(self, data: clicks.Clicks) -> None:
        super().__init__()
        nn = torch.nn
        self.users = nn.Embedding(data.user_count, WIDTH)
        self.items = nn.Embedding(data.item_count, WIDTH)
        self.history = nn.EmbeddingBag(data.item_count, WIDTH, mode="mean")
        for table in (self.users, self.items, self.history):
            nn.init.normal_(table.weight, std=0.05)
        self.bottom = nn.Sequential(nn.Linear(data.dense.shape[1], WIDTH), nn.ReLU())
        self.top = nn.Sequential(
            nn.Linear(5 * WIDTH, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 1)
        )

    def forward(self, dense: Any, user: Any, item: Any, history: Any, offsets: Any) -> Any:
        offered, taste = self.items(item), self.history(history, offsets)
        vectors = [self.bottom(dense), self.users(user), offered, taste, offered * taste]
        return self.top(torch.cat(vectors, dim=1))


def as_tensors(feeds: dict[str, NDArray[Any]]) -> tuple[Any, ...]:
    return tuple(map(torch.from_numpy, feeds.values()))


def in_batches(events: NDArray[np.int64]) -> list[NDArray[np.int64]]:
    return np.split(events, range(BATCH, len(events), BATCH))


def train(data: clicks.Clicks, events: NDArray[np.int64]) -> Recommender:
    """Makes one pass, as a second would overfit the tables."""
    torch.set_num_threads(1)  # The layers are too small to gain from more.
    torch.manual_seed(0)
    network = Recommender(data)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.003, fused=True)
    for batch in in_batches(events):
        logits = network(*as_tensors(data.feeds(batch)))[:, 0]
        labels = torch.from_numpy(data.labels[batch])
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(logits, labels).backward()
        optimizer.step()
    network.eval()
    return network


def export(network: Recommender, feeds: dict[str, NDArray[Any]], path: Path) -> None:
    batch, listed = torch.export.Dim("batch"), torch.export.Dim("listed")
    # The exporter talks about its own workings.
    logging.disable(logging.WARNING)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            as_tensors(feeds),
            path,
            input_names=list(feeds),
            output_names=["logit"],
            dynamic_shapes=[{0: listed if name == "history" else batch} for name in feeds],
            verbose=False,
        )


def area_under_curve(logits: NDArray[np.float32], labels: NDArray[np.float32]) -> float:
    """The chance that a click outranks a miss, where a tie counts half."""
    misses, hits = np.sort(logits[labels == 0]), logits[labels == 1]
    beaten = np.searchsorted(misses, hits, "left") + np.searchsorted(misses, hits, "right")
    return float(beaten.mean() / 2 / len(misses))


def log_loss(logits: NDArray[np.float32], labels: NDArray[np.float32]) -> float:
    return float(np.mean(np.logaddexp(0, logits) - labels * logits))


def predict(path: Path, batches: list[dict[str, NDArray[Any]]]) -> tuple[NDArray[Any], float]:
    """Returns the logits, and the seconds of the fastest of some passes. The first compiles."""
    session = qkit.Session(path)
    times = []
    for _ in range(10):
        start = time.perf_counter()
        logits = [session.run(None, feeds)[0] for feeds in batches]
        times.append(time.perf_counter() - start)
    return np.concatenate(logits)[:, 0], min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--movielens", type=Path, metavar="ratings.csv", help="train on this")
    parser.add_argument("--events", type=int, default=200_000, help="of the synthetic data")
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    if options.movielens:
        data = clicks.movielens(options.movielens)
    else:
        data = clicks.synthetic(max(options.events, 0), rng)
    if len(data.labels) < BATCH:
        parser.error(f"it takes {BATCH} events or more, but there are {len(data.labels)}")

    test, training = np.split(rng.permutation(len(data.labels)), [len(data.labels) // 10])
    print(f"Training on {len(training):,} events...", flush=True)
    network = train(data, training)
    # Each dict is one whole batch, since a list of histories cannot be split into samples.
    calibration = [data.feeds(batch) for batch in in_batches(training)[:CALIBRATION_BATCHES]]
    test_batches, labels = [data.feeds(batch) for batch in in_batches(test)], data.labels[test]

    with tempfile.TemporaryDirectory() as folder:
        exported, saved = Path(folder, "recommender.onnx"), Path(folder, "recommender.qkit")
        export(network, calibration[0], exported)
        model = qkit.load(exported)
        small = qkit.quantize(model, calibration, embedding_bits=4)

        print(
            f"\n{data.user_count:,} users, {data.item_count:,} items, {len(test):,} test events\n"
        )
        print("tables  layers      size     AUC  log loss    events/s")
        for tables, layers, version in [("float", "float", model), ("4-bit", "int8", small)]:
            version.save(saved)
            logits, seconds = predict(saved, test_batches)
            print(
                f"{tables:6}  {layers:6}  {saved.stat().st_size / 1000:5,.0f} kB  "
                f"{area_under_curve(logits, labels):.4f}  {log_loss(logits, labels):8.4f}  "
                f"{len(test) / seconds:10,.0f}"
            )


if __name__ == "__main__":
    main()
