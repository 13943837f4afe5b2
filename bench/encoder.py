"""A sentence encoder, and the prose of Python's own manual to feed it."""

import re
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

from bench import data
from bench.data import Feed, Floats

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MODEL = "onnx/model.onnx"
TOKENIZER = "tokenizer.json"
CALIBRATION_SENTENCES = 192
PADDED_LENGTH = 64
# Plain prose only: the manual also has code, tables and grammar rules.
SENTENCE = re.compile(r"[A-Z][a-z]*( [\w,;\"()-]+){5,39}\.")


def file(name: str, folder: Path | None) -> Path:
    """Returns MODEL or TOKENIZER from `folder`, or without one from Hugging Face."""
    if folder is not None:
        flat = folder / Path(name).name
        return flat if flat.exists() else data.find(folder, name)
    from huggingface_hub import hf_hub_download  # A quick race does without it.

    try:
        return Path(hf_hub_download(REPOSITORY, name))
    except OSError as error:
        raise data.UnavailableError(f"cannot download {name} of {REPOSITORY}: {error}") from error


def sentences(evaluation_count: int) -> tuple[list[list[str]], list[str]]:
    """Returns the calibration draws, and other sentences to evaluate."""
    paragraphs = (" ".join(text.split()) for page in topics.values() for text in page.split("\n\n"))
    pieces = {piece for text in paragraphs for piece in re.split(r"(?<=\.) ", text)}
    found: list[str] = sorted(filter(SENTENCE.fullmatch, pieces))
    shuffled: list[str] = [
        found[index] for index in np.random.default_rng(0).permutation(len(found))
    ]
    calibration, others = shuffled[:CALIBRATION_SENTENCES], shuffled[CALIBRATION_SENTENCES:]
    return data.draws(calibration), others[:evaluation_count]


def tokenize(texts: list[str], folder: Path | None, length: int = PADDED_LENGTH) -> Feed:
    """Pads or cuts each text to `length` tokens."""
    from tokenizers import Tokenizer  # A quick race does without it.

    tokenizer = Tokenizer.from_file(str(file(TOKENIZER, folder)))
    tokenizer.enable_padding(length=length)
    tokenizer.enable_truncation(length)
    encodings = tokenizer.encode_batch(texts)
    return {
        "input_ids": np.array([each.ids for each in encodings], np.int64),
        "attention_mask": np.array([each.attention_mask for each in encodings], np.int64),
        "token_type_ids": np.array([each.type_ids for each in encodings], np.int64),
    }


def embeddings(states: Floats, feed: Feed) -> Floats:
    """Pools the states of each sentence's own tokens into a vector of length 1."""
    sums = np.einsum("ntc,nt->nc", states, feed["attention_mask"])
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)
