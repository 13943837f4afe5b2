"""A language model in int8 and 4 bits, beside llama.cpp and ONNX Runtime.

It calibrates on text/wikitext2_valid.txt and judges on text/wikitext2_test.txt. The peers take
models of the Llama family. With another, only qkit's accuracy is measured.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import qkit
from bench import cache, ceilings, data, report, timing
from bench.data import Floats
from bench.decoder_models import LanguageModel, Tokens
from bench.decoder_peers import PROMPT, Decoder, LlamaCpp, OnnxRuntime, Qkit
from bench.options import add_race_options, positive_integer

CALIBRATION_TEXTS, JUDGED_TEXTS = 18, 8
DECODED = 32  # The tokens that are timed after each context.
RIVALS = {"qkit int8": "Q8_0", "qkit 4 bits": "Q4_0"}
ONNXRUNTIME = "ONNX Runtime"
LEGEND = f"""\
KL        From PyTorch's float model, for each token of {JUDGED_TEXTS} texts of {PROMPT}.
same      How often the likeliest next token is the float model's.
prefill   Tokens a second for a prompt of that length, {PROMPT} in a call, with the last logits.
decoding  Tokens a second for the next {DECODED}, one in a call from Python.
speed     Over llama.cpp with Q8_0 or Q4_0, with flash attention or without as is faster.
ceiling   For prefill, the layers' multiplies at the rate of the plain int8 loop on registers.
          For decoding, the file and the cache at the rate at which these threads read memory."""


def add_options(parser: argparse.ArgumentParser) -> None:
    data.add_options(parser)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--contexts", nargs="+", type=positive_integer, default=[PROMPT, 2048])
    parser.add_argument("--reuse", action="store_true", help="take qkit's files of the last run")
    add_race_options(parser, rounds=3)


def run(options: argparse.Namespace) -> None:
    report.print_setup("llama-cpp-python", "onnxruntime-genai")
    model = LanguageModel(options.model)
    files = {
        name: _quantize(model, options, bits) for name, bits in zip(RIVALS, (8, 4), strict=True)
    }
    tokens, has_peers = (
        model.tokens(options.data, "wikitext2_test.txt"),
        model.config.model_type == "llama",
    )

    judged: dict[str, tuple[Path, Callable[[Tokens], Floats]]] = {
        name: (path, Qkit(qkit.load(path), options.target, None).logits)
        for name, path in files.items()
    }
    if has_peers:
        threads = os.cpu_count() or 1
        for kind in RIVALS.values():
            path = model.gguf_file(kind)
            judged[kind] = path, LlamaCpp(path, threads, PROMPT, flash_attention=False).logits
        folder = model.onnxruntime_folder(keeps_last=False)
        judged[ONNXRUNTIME] = (
            folder / "model.onnx.data",
            OnnxRuntime(folder, threads, 2 * PROMPT).logits,
        )
    _judge(model, _texts(tokens, JUDGED_TEXTS), judged)
    del judged

    if has_peers:
        rows = [
            row
            for threads in options.threads
            for context in options.contexts
            for row in _race(model, files, tokens[: context + DECODED], threads, options)
        ]
        columns = ["speed", "over ONNX Runtime", "of ceiling"]
        report.print_table(
            ["", "threads", "context", "prefill", *columns, "decoding", *columns], rows
        )
    print(LEGEND)


def _texts(tokens: Tokens, count: int) -> list[Tokens]:
    return [
        tokens[at : at + PROMPT] for at in np.linspace(0, len(tokens) - PROMPT, count, dtype=int)
    ]


def _quantize(model: LanguageModel, options: argparse.Namespace, bits: int) -> Path:
    path = cache.FOLDER / f"{Path(options.model).name}.{bits}.qkit"
    if not (options.reuse and path.exists()):
        texts = _texts(model.tokens(options.data, "wikitext2_valid.txt"), CALIBRATION_TEXTS)
        feeds = [{"input_ids": it[None], "attention_mask": np.ones_like(it[None])} for it in texts]
        source, start = model.onnx_file(), time.perf_counter()
        qkit.quantize(source, feeds, weight_bits=bits).save(path)
        print(f"Quantizing to {bits} bits took {time.perf_counter() - start:.0f} s", flush=True)
    return path


def _log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def _judge(
    model: LanguageModel,
    texts: list[Tokens],
    judged: dict[str, tuple[Path, Callable[[Tokens], Floats]]],
) -> None:
    scores: dict[str, list[tuple[float, float]]] = {name: [] for name in judged}
    for text in texts:
        expected = _log_softmax(model.logits(text))
        for name, (_, compute) in judged.items():
            actual = _log_softmax(compute(text))
            divergence = (np.exp(expected) * (expected - actual)).sum(axis=1).mean()
            scores[name].append((divergence, np.mean(expected.argmax(1) == actual.argmax(1))))
    rows = []
    for name, (path, _) in judged.items():
        divergence, same = np.mean(scores[name], axis=0)
        rows.append([name, f"{divergence:.4f}", f"{same:.2%}", f"{path.stat().st_size / 1e6:.1f}"])
    report.print_table(["", "KL", "same", "MB"], rows)


def _time(decoder: Decoder, tokens: Tokens) -> tuple[list[float], list[float]]:
    """Returns the seconds of the prompt, and those of each later token."""
    prompt, rest = tokens[:-DECODED], tokens[-DECODED:]
    timing.wait_until_idle()
    decoder.reset()
    parts = np.split(prompt, range(PROMPT, len(prompt), PROMPT))
    prefill = timing.seconds(lambda: [decoder.step(part) for part in parts])
    return [prefill], [timing.seconds(partial(decoder.step, it)) for it in rest[:, np.newaxis]]


def _race(
    model: LanguageModel,
    files: dict[str, Path],
    tokens: Tokens,
    threads: int,
    options: argparse.Namespace,
) -> Iterator[list[str]]:
    context, room = len(tokens) - DECODED, len(tokens) + 1
    decoders: dict[tuple[str, bool], Decoder] = {
        (name, False): Qkit(qkit.load(path), options.target, threads)
        for name, path in files.items()
    }
    for kind in RIVALS.values():
        for flash in (False, True):
            decoders[kind, flash] = LlamaCpp(model.gguf_file(kind), threads, room, flash)
    decoders[ONNXRUNTIME, False] = OnnxRuntime(
        model.onnxruntime_folder(keeps_last=True), threads, room
    )

    timings = {key: (timing.Timing([]), timing.Timing([])) for key in decoders}
    for decoder in decoders.values():
        _time(decoder, tokens[: 2 * DECODED])
    for _ in range(options.rounds):
        for key, decoder in decoders.items():
            for own, burst in zip(timings[key], _time(decoder, tokens), strict=True):
                own.bursts.append(burst)

    def best(name: str, phase: int) -> timing.Timing:
        both = (it[phase] for (own, _), it in timings.items() if own == name)
        return min(both, key=lambda it: it.median)

    config = model.config
    cached = 2 * config.num_hidden_layers * config.num_key_value_heads * (config.head_dim + 4)
    for name in dict.fromkeys(name for name, _ in decoders):
        row = [name, str(threads), str(context)]
        for phase, count in enumerate((context, 1)):
            own = best(name, phase)
            row.append(f"{count / own.median:.0f}")
            if name not in files:
                row += [""] * 3
                continue
            size = files[name].stat().st_size + context * cached
            least = (
                size / ceilings.bytes_per_second(size, threads)
                if phase
                else context * model.count_multiplies() / ceilings.multiplies_per_second(threads)
            )
            row += [f"{own.speed_over(best(it, phase)):.2f}x" for it in (RIVALS[name], ONNXRUNTIME)]
            row.append(f"{least / own.median:.0%}")
        yield row
