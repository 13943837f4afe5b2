"""Transformer encoders from Hugging Face, as torch.onnx.export writes them, and their samples."""

import csv
import wave
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from bench import cache, data, metrics, random_encoder
from bench.data import Feed, Floats

DRAW_SENTENCES = 64
DRAW_CLIPS = 6
LENGTHS = (32, 128, 256)
PADDED_BATCH = 32
SAMPLE_RATE = 16000
CLIP_SECONDS = 30


@dataclass(frozen=True)
class Task:
    """A model's own measure of its scores, from 0 to 1."""

    name: str
    measure: Callable[[Floats], float]


@dataclass(frozen=True)
class Workload:
    """Each sample is a feed with a batch of one, and no padding."""

    file: Path
    draws: list[list[Feed]]
    unseen: list[Feed]
    # The feeds to time, by a name for their shape.
    races: dict[str, Feed]
    task: Task | None = None
    # Takes the first output for one sample, and gives what users go by.
    score: Callable[[Floats], Floats] = np.ravel
    # For ONNX Runtime's optimizer.
    layout: dict[str, Any] = field(default_factory=dict)


def _with_pooling(encoder: Any) -> Any:
    """Gives a sentence's embedding as sentence-transformers does."""
    import torch

    class Pooled(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.encoder = encoder

        def forward(self, input_ids: Any, token_type_ids: Any, attention_mask: Any) -> Any:
            states = self.encoder(input_ids, attention_mask, token_type_ids).last_hidden_state
            weights = attention_mask.unsqueeze(-1).expand(states.size()).to(states.dtype)
            mean = (states * weights).sum(1) / weights.sum(1).clamp(min=1e-9)
            return torch.nn.functional.normalize(mean)

    return Pooled().eval()


# What is exported of a model, by the end of its file's name.
_PARTS: dict[str, Callable[[Any], Any]] = {
    "": lambda model: model,
    "-encoder": lambda model: model.encoder,
    "-pooled": _with_pooling,
}


def _export(repository: str, kind: str, example: Feed, part: str = "") -> Path:
    """The exporter gets its defaults, and a free batch. Tokens have a free length too."""

    def write(path: Path) -> None:
        import torch

        # The exporter fails on Swin's fused attention.
        is_swin = data.download("AutoConfig", repository).model_type == "swin"
        model = data.download(kind, repository, attn_implementation="eager" if is_swin else None)
        model = model.float().eval()
        inputs = {name: torch.from_numpy(np.concatenate([x, x])) for name, x in example.items()}
        axes = {0: "batch", 1: "sequence"} if "input_ids" in inputs else {0: "batch"}
        torch.onnx.export(
            _PARTS[part](model),
            f=path,
            kwargs=inputs,
            dynamic_shapes=dict.fromkeys(inputs, axes),
            external_data=False,
            verbose=False,
        )

    versions = (metadata.version(name).encode() for name in ("torch", "transformers"))
    return cache.file(f"{Path(repository).name}{part}.{cache.fingerprint(*versions)}.onnx", write)


def _layout(repository: str, model_type: str) -> dict[str, Any]:
    """A model whose stages differ in width leaves those to the optimizer."""
    config = data.download("AutoConfig", repository)
    if not isinstance(config.num_attention_heads, int):
        return {"model_type": model_type}
    sizes = {"num_heads": config.num_attention_heads, "hidden_size": config.hidden_size}
    return {"model_type": model_type, **sizes}


def _read_rows(folder: Path | None, name: str) -> list[list[str]]:
    """The files are sorted by their source, so the rows are shuffled."""
    with data.find(folder, f"text/{name}").open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file, "excel-tab" if name.endswith("tsv") else "excel"))
    return [rows[index] for index in np.random.default_rng(0).permutation(len(rows))]


def _text_model(
    repository: str,
    kind: str,
    calibration: list[list[str]],
    unseen: list[list[str]],
    part: str = "",
    **rest: Any,
) -> Workload:
    """A text is one sentence, or a pair."""
    tokenizer = data.download("AutoTokenizer", repository)
    has_types = hasattr(data.download("AutoConfig", repository), "type_vocab_size")

    def encode(texts: list[list[str]], **options: Any) -> Feed:
        columns = map(list, zip(*texts, strict=True))
        options |= {"padding": True, "return_tensors": "np", "return_token_type_ids": has_types}
        return dict(tokenizer(*columns, **options))

    prose = [[" ".join(column) for column in zip(*calibration, strict=True)]]
    races = {f"1 x {n}": encode(prose, truncation=True, max_length=n) for n in LENGTHS}
    padded = encode(unseen[:PADDED_BATCH])
    mask = padded["attention_mask"]
    races["{} x {}, {:.0%} padding".format(*mask.shape, 1 - mask.mean())] = padded
    samples = [encode([text]) for text in calibration]
    return Workload(
        _export(repository, kind, samples[0], part),
        data.draws(samples),
        [encode([text]) for text in unseen],
        races,
        layout=_layout(repository, "bert"),
        **rest,
    )


def _spearman(labels: list[str], predictions: Floats) -> float:
    def rank(values: Any) -> Any:
        _, groups, counts = np.unique(values, return_inverse=True, return_counts=True)
        return (np.cumsum(counts) - (counts - 1) / 2)[groups]

    return float(np.corrcoef(rank(np.array(labels, float)), rank(predictions.ravel()))[0, 1])


def _split_rows(rows: list[list[str]], count: int) -> tuple[list[list[str]], list[list[str]]]:
    first = data.CALIBRATION_DRAWS * DRAW_SENTENCES
    return rows[:first], rows[first : first + count]


def _embedder(part: str, folder: Path | None, count: int) -> Workload:
    calibration, pairs = _split_rows(_read_rows(folder, "stsb_en_dev.csv"), count)

    def embed(states: Floats) -> Floats:
        mean = states[0].mean(axis=0)
        return np.asarray(mean / np.linalg.norm(mean), np.float32)

    def correlate(embeddings: Floats) -> float:
        cosines = np.sum(embeddings[::2] * embeddings[1::2], axis=1)
        return _spearman([row[2] for row in pairs], cosines)

    return _text_model(
        "sentence-transformers/all-MiniLM-L6-v2",
        "AutoModel",
        [row[:1] for row in calibration],
        [[sentence] for row in pairs for sentence in row[:2]],
        part,
        task=Task("STS-B", correlate),
        score=np.ravel if part else embed,
    )


def _reranker(folder: Path | None, count: int) -> Workload:
    calibration, pairs = _split_rows(_read_rows(folder, "stsb_en_dev.csv"), count)
    return _text_model(
        "cross-encoder/ms-marco-MiniLM-L6-v2",
        "AutoModelForSequenceClassification",
        [row[:2] for row in calibration],
        [row[:2] for row in pairs],
        task=Task("STS-B", partial(_spearman, [row[2] for row in pairs])),
    )


def _sentiment(folder: Path | None, count: int) -> Workload:
    calibration, rows = _split_rows(_read_rows(folder, "sst2_dev.tsv"), count)
    labels = np.array([row[1] for row in rows], np.int64)
    return _text_model(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "AutoModelForSequenceClassification",
        [row[:1] for row in calibration],
        [row[:1] for row in rows],
        task=Task("SST-2", partial(metrics.top1_accuracy, labels)),
    )


def _vision(
    repository: str, model_type: str, folder: Path | None, count: int, classifies: bool = True
) -> Workload:
    samples = data.imagenet(folder, count)
    settings = data.download("AutoImageProcessor", repository)

    def as_feeds(pictures: Floats) -> list[Feed]:
        pixels = pictures.transpose(0, 2, 3, 1) * data.IMAGENET_DEVIATION + data.IMAGENET_MEAN
        values = ((pixels - settings.image_mean) / settings.image_std).transpose(0, 3, 1, 2)
        return data.each_sample({"pixel_values": np.ascontiguousarray(values, np.float32)})

    unseen, task = as_feeds(samples.evaluation), None
    if classifies and samples.labels is not None:
        task = Task("ImageNet", partial(metrics.top1_accuracy, samples.labels))
    kind = "AutoModelForImageClassification" if classifies else "AutoModel"
    return Workload(
        _export(repository, kind, unseen[0]),
        data.draws(as_feeds(samples.calibration)),
        unseen,
        {"1 picture": unseen[0]},
        task,
        layout=_layout(repository, model_type),
    )


def _whisper(folder: Path | None, count: int) -> Workload:
    """One recording calibrates and another judges, each in stretches of many lengths."""
    repository = "openai/whisper-tiny"
    extractor = data.download("AutoFeatureExtractor", repository)
    random = np.random.default_rng(0)

    def clips(name: str, count: int) -> list[Feed]:
        with wave.open(str(data.find(folder, f"deployed/{name}"))) as file:
            sound = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 2**15
        feeds: list[Feed] = []
        for length in random.integers(2 * SAMPLE_RATE, CLIP_SECONDS * SAMPLE_RATE, count):
            clip = np.resize(np.roll(sound, random.integers(len(sound))), length)
            feeds.append(dict(extractor(clip, sampling_rate=SAMPLE_RATE, return_tensors="np")))
        return feeds

    unseen = clips("speech.wav", min(count, DRAW_CLIPS))
    return Workload(
        _export(repository, "AutoModel", unseen[0], "-encoder"),
        data.draws(clips("noisy_speech.wav", data.CALIBRATION_DRAWS * DRAW_CLIPS)),
        unseen,
        {f"{CLIP_SECONDS} s": unseen[0]},
        layout=_layout(repository, "bart"),
    )


def _random(folder: Path | None, count: int) -> Workload:
    samples = data.each_sample(random_encoder.tokens(DRAW_CLIPS + count, LENGTHS[0], seed=1))
    sizes = {"num_heads": random_encoder.HEADS, "hidden_size": random_encoder.WIDTH}
    return Workload(
        random_encoder.file(),
        [samples[:DRAW_CLIPS]],
        samples[DRAW_CLIPS:],
        {f"1 x {n}": random_encoder.tokens(1, n) for n in LENGTHS},
        layout={"model_type": "bert", **sizes},
    )


# Each takes the folder of data, and the most samples to evaluate.
MODELS: dict[str, Callable[[Path | None, int], Workload]] = {
    "minilm": partial(_embedder, "-pooled"),
    "minilm-states": partial(_embedder, ""),
    "ms-marco": _reranker,
    "distilbert": _sentiment,
    "vit": partial(_vision, "google/vit-base-patch16-224", "vit"),
    "dinov2": partial(_vision, "facebook/dinov2-small", "vit", classifies=False),
    "swin": partial(_vision, "microsoft/swin-tiny-patch4-window7-224", "swin"),
    "whisper": _whisper,
    "random": _random,
}
