"""Transcribes deployed/speech.wav with Whisper-tiny, as examples/transcribe.py does.

PyTorch's float model gives the reference. deployed/noisy_speech.wav calibrates.
"""

import argparse
import re
from functools import partial
from pathlib import Path
from typing import Any

from bench import data, report, timing
from bench.decoder_models import import_example


def add_options(parser: argparse.ArgumentParser) -> None:
    data.add_options(parser)


def run(options: argparse.Namespace) -> None:
    report.print_setup("torch", "transformers")
    path, other = (data.find(options.data, f"deployed/{it}speech.wav") for it in ("", "noisy_"))
    example = import_example("transcribe")
    in_float = example.Transcriber.in_float()
    expected = _words(_transcribe_in_pytorch(example.NAME, in_float, path))
    rows = []
    for name, transcriber in {
        "qkit float": in_float,
        "qkit int8": in_float.quantized(other),
    }.items():
        edits = _count_edits(_words(transcriber.transcribe(path)), expected)
        seconds = timing.seconds(partial(transcriber.transcribe, path))
        rows.append([name, f"{edits} of {len(expected)}", f"{seconds:.2f}"])
    report.print_table(["", "words that differ", "seconds"], rows)


def _transcribe_in_pytorch(name: str, transcriber: Any, path: Path) -> str:
    import torch

    model = data.download("WhisperForConditionalGeneration", name)
    tokens = [
        model.generate(torch.from_numpy(clip), language="en", task="transcribe")[0]
        for clip in transcriber.read(path)
    ]
    return "".join(transcriber.processor.batch_decode(tokens, skip_special_tokens=True))


def _words(text: str) -> list[str]:
    return re.findall(r"[\w']+", text.lower())


def _count_edits(actual: list[str], expected: list[str]) -> int:
    """Levenshtein's distance."""
    costs = list(range(len(expected) + 1))
    for word in actual:
        before, costs = costs, [costs[0] + 1]
        for place, wanted in enumerate(expected):
            costs.append(
                min(before[place] + (word != wanted), before[place + 1] + 1, costs[-1] + 1)
            )
    return costs[-1]
