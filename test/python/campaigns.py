"""Tries many seeded cases, under caps on memory and time, and prints each one that fails.

A case depends on its seed alone, so `--seed` with a count of 1 repeats it.
"""

import argparse
import math
import os
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np

import qkit
from qkit._data import watched_batches
from qkit._ports import stated_dtype
from qkit._progress import Progress
from support import seed_data, seed_models
from support.caps import CappedWorker
from support.checks import PLAIN, assert_like_onnxruntime, assert_same, run
from support.graphs import Graph, between, pick
from support.guards import CPU_TARGETS, assert_stays_in_bounds
from support.mutations import damage_bytes, mutate_onnx, mutate_tflite
from support.random_networks import BATCH, RandomNetwork
from support.random_sequences import RandomSequenceNetwork
from support.random_streams import RandomStreamNetwork

MOST_INPUT_ELEMENTS = 100_000


def write_mutant(rng, folder):
    is_structural, changes = rng.random() < 0.8, pick(rng, 1, 1, 1, 2, 3)
    if rng.random() < 0.7:
        path, model = folder / "model.onnx", seed_models.onnx_model(rng)
        for _ in range(changes if is_structural else 0):
            mutate_onnx(rng, model)
        content = model.SerializeToString()
    else:
        path, (graph, output) = folder / "model.tflite", seed_models.tflite_graph(rng)
        for _ in range(changes if is_structural else 0):
            mutate_tflite(rng, graph)
        content = graph.content(output)
    path.write_bytes(content if is_structural else damage_bytes(rng, content))
    return path


def try_mutant(rng, folder):
    """A damaged model is refused with a qkit.Error, or gives the interpreter's bytes."""
    path = write_mutant(rng, folder)
    try:
        with warnings.catch_warnings(action="error"):
            model = qkit.load(path)
    except qkit.Error:
        return "refused by load"

    feeds = {}
    for port in model._handle.inputs:
        shape = [size or 2 for size in port.shape]
        if math.prod(shape) > MOST_INPUT_ELEMENTS:
            return "too large to feed"
        # Zeros are valid indices and offsets.
        values = rng.uniform(0, 0 if port.dtype in ("int32", "int64") else 4, shape)
        with np.errstate(invalid="ignore"):
            feeds[port.name] = np.asarray(values).astype(stated_dtype(port))
    try:
        outputs, expected = run(model, feeds, "cpu", 1), run(model, feeds, "reference")
    except qkit.Error:
        return "refused by run"
    for actual, wanted in zip(outputs, expected, strict=True):
        assert (actual.shape, actual.tobytes()) == (wanted.shape, wanted.tobytes())
    return "ran"


def random_model(rng):
    """Returns a model that is quantized four times in five, and samples for it."""
    network = RandomNetwork(rng, has_steps=True)
    if rng.random() < 0.2:
        return qkit.load(network.model), network.samples
    flags = ("power_of_two", "bias_correction", "error_feedback")
    options = {flag: rng.random() < 0.15 for flag in flags}
    options |= {flag: rng.random() < 0.7 for flag in ("per_channel", "equalize", "promote")}
    options |= {bits: pick(rng, 8, 8, 8, 16) for bits in ("activation_bits", "weight_bits")}
    options |= {"clip": pick(rng, "auto", "minmax", "stddev"), "sign_of_zero": pick(rng, None, 1)}
    if rng.random() < 0.15:
        options |= {
            "weight_bits": 4,
            "activation_bits": 8,
            "per_channel": True,
            "power_of_two": False,
        }
    if "qkit.sign" not in str(qkit.load(network.model)):
        del options["sign_of_zero"]
    return qkit.quantize(network.model, network.samples, **options), network.samples


def can_run(model, target):
    """The system may withhold AMX from a process, and may have no GPU."""
    try:
        return bool(qkit.Session(model, target, threads=1))
    except qkit.Error:
        return False


def try_graph(rng, _folder):
    """Some target, thread count and batch give the interpreter's bytes."""
    model, samples = random_model(rng)
    target = pick(rng, *[target for target in CPU_TARGETS if can_run(model, target)])
    # Values past the calibrated range make codes saturate.
    feeds = {"x": samples[: between(rng, 1, BATCH)] * pick(rng, 1, 1, 8)}
    outputs = run(model, feeds, target, between(rng, 1, 3))
    for actual, wanted in zip(outputs, run(model, feeds, "reference"), strict=True):
        assert_same(actual, wanted, target)
    return target


def try_guards(rng, folder):
    """No target reaches past a buffer."""
    model, samples = random_model(rng)
    assert_stays_in_bounds(folder, model, {"x": samples[: between(rng, 1, BATCH)]})
    return "stayed in bounds"


def pick_precision(rng, model):
    dynamic = "dynamic" if "qkit.matmul" in str(model) else None
    scales = {"activation_scales": pick(rng, None, "static", dynamic)}
    return pick(rng, scales, scales, {"activation_bits": 16}, {"weight_bits": 4} | scales)


def try_sequences(rng, folder):
    """One program takes every batch and length, with the interpreter's bytes and within bounds."""
    network = RandomSequenceNetwork(rng)
    model = qkit.load(network.model)
    # A size of 1 may broadcast, so it must not be what the program is made for.
    all_feeds = [network.feeds(2, 9), *(network.feeds() for _ in range(4))]
    for feeds in all_feeds:
        assert_like_onnxruntime(network.model, feeds)
    if rng.random() < 0.6:
        model = qkit.quantize(model, all_feeds, **PLAIN, **pick_precision(rng, model))

    target = pick(rng, *[each for each in (*CPU_TARGETS, "cuda") if can_run(model, each)])
    programs = tempfile.mkdtemp(dir=folder)
    with mock.patch.dict(os.environ, QKIT_CACHE_DIR=programs):
        session = qkit.Session(model, target, between(rng, 1, 3))
        for feeds in all_feeds:
            outputs = session.run(None, feeds)
            for actual, wanted in zip(outputs, run(model, feeds, "reference"), strict=True):
                assert_same(actual, wanted, target)
    assert len(list(Path(programs).iterdir())) == 1
    assert_stays_in_bounds(folder, model, feeds)
    return f"compiled once for {target}"


def try_streams(rng, folder):
    """A state that the session keeps gives the bytes of the interpreter, which is fed it."""
    network = RandomStreamNetwork(rng)
    model, batch = qkit.load(network.model, state=network.ties), pick(rng, 1, 1, 2, 3)
    is_float = rng.random() < 0.3
    if not is_float:
        data = [network.calls(batch) for _ in range(2)]
        model = qkit.quantize(model, data, **PLAIN, **pick_precision(rng, model))

    target = pick(rng, *[each for each in (*CPU_TARGETS, "cuda") if can_run(model, each)])
    session = qkit.Session(model, target, between(rng, 1, 3))
    state, interpreter = session.new_state(batch), qkit.Session(model, "reference")
    tied = {
        port.name: np.zeros(
            [{"N": batch}.get(it, 0) if isinstance(it, str) else it for it in port.shape],
            np.float32,
        )
        for port in session.get_inputs()[1:]
    }
    for call in network.calls(batch):
        feeds = call | tied
        if is_float:
            assert_like_onnxruntime(network.model, feeds)
        expected, *rest = interpreter.run(None, feeds)
        assert_same(session.run(None, call, state=state)[0], expected, target)
        tied = dict(zip(tied, rest, strict=True))
    if not network.has_stages:
        assert_stays_in_bounds(folder, model, feeds)
    return f"{'stages' if network.has_stages else 'one program'} on {target}"


@cache
def make_reader():
    graph = Graph()
    return qkit.load(graph.model(graph.op("Neg", graph.input("x", ["N", seed_data.WIDTH]))))._handle


def try_data(rng, folder):
    """A damaged data file is refused with a qkit.Error, or gives batches that the model takes."""
    data, path = seed_data.write_data(rng, folder)
    path.write_bytes(damage_bytes(rng, path.read_bytes()))
    try:
        for (batch,) in watched_batches(data, make_reader(), Progress(), ""):
            assert (batch.dtype, batch.shape[1:]) == (np.float32, (seed_data.WIDTH,))
    except qkit.Error:
        return "refused"
    return "read"


CAMPAIGNS = {
    "mutations": try_mutant,
    "graphs": try_graph,
    "guards": try_guards,
    "sequences": try_sequences,
    "streams": try_streams,
    "data": try_data,
}


def try_case(campaign, seed, folder):
    return CAMPAIGNS[campaign](np.random.default_rng(seed), folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("campaign", choices=CAMPAIGNS)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0, help="that of the first case")
    arguments = parser.parse_args()
    os.environ["QKIT_CACHE_DIR"] = ""

    outcomes = Counter()
    with tempfile.TemporaryDirectory() as folder, CappedWorker() as worker:
        for seed in range(arguments.seed, arguments.seed + arguments.count):
            try:
                outcomes[worker.call(try_case, arguments.campaign, seed, Path(folder))] += 1
            except Exception as failure:
                outcomes["failed"] += 1
                print(f"seed {seed} failed:", file=sys.stderr)
                traceback.print_exception(failure.__cause__ or failure)
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
    return 1 if outcomes["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
