"""Accuracy and latency of all-MiniLM-L6-v2, beside ONNX Runtime's dynamic int8.

The sentences are from Python's manual. The models that race are those of the first calibration
draw, on batches with no padding. ONNX Runtime's files are cached under build/bench.
"""

import argparse
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import onnx

import qkit
from bench import cache, encoder, peers, report, runners, timing
from bench.data import Feed, Floats
from bench.options import add_accuracy_options, add_race_options
from bench.peers import quantization

SHAPES = [(1, 32), (1, 128), (8, 64)]
HEADS, WIDTH = 12, 384
FLOAT, DYNAMIC, FUSED = "ORT fp32", "ORT int8", "ORT fused int8"
LEGEND = f"""\
cosine          Between a sentence's mean-pooled embedding and ONNX Runtime's float one. Sentences
                are padded to {encoder.PADDED_LENGTH} tokens, and none of them calibrated.
ORT int8        quantize_dynamic with int8 weights, after quant_pre_process.
ORT fused int8  The same, after the optimizer of onnxruntime.transformers.
over ...        That time over qkit's: the median of the rounds."""


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--folder",
        type=Path,
        metavar="DIR",
        help=f"holds model.onnx and tokenizer.json (default: download {encoder.REPOSITORY})",
    )
    parser.add_argument(
        "--shapes", nargs="+", type=_shape, default=SHAPES, metavar="BATCHxLENGTH", help="to race"
    )
    add_accuracy_options(parser, samples=200)
    add_race_options(parser, rounds=15, threads=(1,))


def run(options: argparse.Namespace) -> None:
    report.print_setup("onnxruntime")
    source = encoder.file(encoder.MODEL, options.folder)
    tokenize = partial(encoder.tokenize, folder=options.folder)
    draws, unseen = encoder.sentences(options.samples)
    files = {
        FLOAT: source,
        DYNAMIC: _dynamic_int8_file(source, _pre_process),
        FUSED: _dynamic_int8_file(source, _fuse),
    }
    float_model = qkit.load(source)
    int8_models = [
        qkit.quantize(float_model, tokenize(draw), **dict(options.option))
        for draw in draws[: options.draws]
    ]
    share = fmean(model.int8_share for model in int8_models)
    print(f"qkit calibrates on {len(draws[0])} sentences; its int8 share is {share:.1%}")
    _print_cosines(int8_models, files, tokenize(unseen), options.target)

    rows = []
    for threads in options.threads:
        session = qkit.Session(int8_models[0], options.target, threads)
        for batch, length in options.shapes:
            # A sentence has several tokens, so this many fill a row.
            texts = [" ".join(np.resize(np.roll(unseen, row), length)) for row in range(batch)]
            cells = _race(session, files, tokenize(texts, length=length), threads, options.rounds)
            rows.append([f"{batch} x {length}", str(threads), *cells])
    report.print_table(["ms", "threads", "qkit", *files, *(f"over {x}" for x in files)], rows)
    print(LEGEND)


def _shape(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9]\d*)x([1-9]\d*)", text)):
        raise argparse.ArgumentTypeError(f"expected a shape such as 8x64, got {text!r}")
    return int(match[1]), int(match[2])


def _dynamic_int8_file(source: Path, prepare: Callable[[Path, Path], None]) -> Path:
    def write(path: Path) -> None:
        prepared = path.with_name("prepared.onnx")
        prepare(source, prepared)
        quantization.quantize_dynamic(
            prepared,
            path,
            weight_type=quantization.QuantType.QInt8,
            # ONNX cannot infer the types that follow a fused op.
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )

    recipe = (prepare.__name__, peers.onnxruntime.__version__)
    key = cache.fingerprint(source.read_bytes(), repr(recipe).encode())
    return cache.file(f"minilm.dynamic.{key}.onnx", write)


def _pre_process(source: Path, path: Path) -> None:
    # Symbolic shape inference fails on this model.
    quantization.quant_pre_process(source, path, skip_symbolic_shape=True)


def _fuse(source: Path, path: Path) -> None:
    optimizer = peers.import_without_telemetry("onnxruntime.transformers.optimizer")
    fused = optimizer.optimize_model(str(source), "bert", num_heads=HEADS, hidden_size=WIDTH)
    fused.save_model_to_file(str(path))


def _print_cosines(
    int8_models: list[qkit.Model], files: dict[str, Path], samples: Feed, target: str
) -> None:
    def embed(session: Any) -> Floats:
        (states,) = runners.all_outputs(session, samples)
        return encoder.embeddings(states, samples)

    theirs = {name: embed(peers.onnxruntime_session(file, 1)) for name, file in files.items()}
    expected = theirs.pop(FLOAT)
    ours = np.stack([embed(qkit.Session(model, target)) for model in int8_models])
    rows = []
    for name, embeddings in {"qkit": ours, **theirs}.items():
        cosines = np.sum(embeddings * expected, axis=-1)
        rows.append([name, f"{cosines.mean():.4f}", f"{cosines.min():.4f}"])
    report.print_table([f"cosine, {len(expected)} sentences", "mean", "least"], rows)


def _race(
    session: qkit.Session, files: dict[str, Path], feed: Feed, threads: int, rounds: int
) -> list[str]:
    batch, length = feed["input_ids"].shape
    sizes = {"batch_size": batch, "sequence_length": length}
    rivals = [peers.onnxruntime_session(file, threads, sizes=sizes) for file in files.values()]
    ours, *theirs = timing.race_sessions([session, *rivals], feed, rounds)
    return [
        *(f"{times.median * 1e3:.2f}" for times in (ours, *theirs)),
        *(f"{ours.speed_over(times):.2f}x" for times in theirs),
    ]
