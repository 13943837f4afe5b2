"""Quantizes and runs random language models of one width and several depths.

Each job has a new process and no disk cache. Memory is that process's whole resident set at its
peak, with Python and mapped files. The default's largest model needs 16 GB of memory to export.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import qkit
from bench import cache, memory, report
from bench.decoder_models import import_example
from bench.decoder_peers import PROMPT, Qkit
from bench.options import positive_integer

WORDS, WIDTH, INNER_WIDTH, HEADS = 32000, 2048, 5504, 16
TEXTS, TEXT_LENGTH, DECODED = 8, 256, 32
LEGEND = f"""\
quantizing  From the ONNX file to the saved model, on {TEXTS} texts of {TEXT_LENGTH} tokens.
running     Loading, compiling, a prompt of {PROMPT} and {DECODED} more tokens, on all cores.
the rest    What running takes beyond the file, the cache, and the process before it loads them."""


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--layers", nargs="+", type=positive_integer, default=[4, 24])
    parser.add_argument("--bits", type=int, choices=[4, 8], default=4)


def run(options: argparse.Namespace) -> None:
    report.print_setup()
    cache.turn_off_compile_cache()
    rows = []
    for layers in options.layers:
        with tempfile.TemporaryDirectory() as folder:
            source, path = Path(folder, "model.onnx"), Path(folder, "model.qkit")
            weights = memory.in_new_process(_export, layers, source)
            seconds, peak = memory.in_new_process(_quantize, source, path, options.bits)
            cached, idle, running = memory.in_new_process(_run, path)
            size = path.stat().st_size / 1e6
        rest = running - idle - size - cached
        figures = weights / 1e6, 4 * weights / 1e6, seconds, peak, size, cached, idle, running, rest
        rows.append([f"{it:,.0f}" for it in figures])
    quantizing = ["million weights", "float MB", "quantizing, s", "its MB"]
    running = ["file MB", "cache MB", "idle MB", "running, MB", "the rest"]
    report.print_table([*quantizing, *running], rows)
    print(LEGEND)


def _export(layers: int, path: Path) -> int:
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    config = AutoConfig.for_model(
        "llama",
        vocab_size=WORDS,
        hidden_size=WIDTH,
        intermediate_size=INNER_WIDTH,
        num_attention_heads=HEADS,
        num_hidden_layers=layers,
    )
    model = AutoModelForCausalLM.from_config(config)  # type: ignore[no-untyped-call]
    import_example("export_decoders").export_language_model(model, path)
    return sum(it.numel() for it in model.parameters())


def _quantize(source: Path, path: Path, bits: int) -> tuple[float, float]:
    texts = np.random.default_rng(0).integers(WORDS, size=(TEXTS, 1, TEXT_LENGTH))
    feeds = [{"input_ids": it, "attention_mask": np.ones_like(it)} for it in texts]
    start = time.perf_counter()
    qkit.quantize(source, feeds, weight_bits=bits).save(path)
    return time.perf_counter() - start, memory.peak_megabytes()


def _run(path: Path) -> tuple[float, float, float]:
    idle = memory.resident_megabytes()
    decoder = Qkit(qkit.load(path), "cpu", None)
    for tokens in np.split(np.arange(PROMPT + DECODED), range(PROMPT, PROMPT + DECODED)):
        decoder.step(tokens)
    return decoder.state.nbytes / 1e6, idle, memory.peak_megabytes()
