"""Families of PyTorch models, tiny and random or pretrained, as `torch.onnx.export` writes them.

The exporter gets its defaults and the free axes, and nothing edits its file.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import transformers
from transformers import AutoConfig, AutoModel

from support.graphs import floats

# Pairs of a batch and a length. The exporter would fix an axis whose example is 0 or 1.
EXAMPLE_SIZES = 2, 5
TEST_SIZES = [(1, 7), (3, 12), (2, 1)]
PAST_LENGTHS = {5: 3, 7: 0, 12: 4, 1: 9}  # For each of those lengths.

BATCH, SEQUENCE = {0: "batch"}, {0: "batch", 1: "sequence"}
FREE_AXES = {
    "input_ids": SEQUENCE,
    "attention_mask": SEQUENCE,
    "token_type_ids": SEQUENCE,
    "src": SEQUENCE,
    "pixel_values": BATCH,
    "pixel_mask": BATCH,
    "input_features": BATCH,
    "input": {0: "batch", 2: "height", 3: "width"},
}


class CachedDecoder(torch.nn.Module):
    """Takes and gives a language model's cache as tensors, which is all that ONNX can pass."""

    def __init__(self, model):
        super().__init__()
        self.model, self.config = model, model.config

    def forward(self, input_ids, attention_mask, past):
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True), self.config)
        result = self.model(input_ids, attention_mask, cache=cache, use_cache=True)
        return result.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


def cache_names(prefix, config):
    layers = range(config.num_hidden_layers)
    return [f"{prefix}.{layer}.{part}" for layer in layers for part in ("key", "value")]


def tokens(rng, model, batch, length):
    """The last sequence of several ends in padding."""
    mask = np.ones((batch, length), np.int64)
    if batch > 1:
        mask[-1, length // 2 + 1 :] = 0
    ids = rng.integers(2, model.config.vocab_size, (batch, length))
    return {"input_ids": ids, "attention_mask": mask}


def token_pairs(rng, model, batch, length):
    types = rng.integers(2, size=(batch, length))
    return tokens(rng, model, batch, length) | {"token_type_ids": types}


def tokens_with_past(rng, model, batch, length):
    config, past = model.config, PAST_LENGTHS[length]
    feeds = tokens(rng, model, batch, length)
    feeds["attention_mask"] = np.pad(feeds["attention_mask"], [(0, 0), (past, 0)], "edge")
    shape = batch, config.num_key_value_heads, past, config.head_dim
    return feeds | {name: floats(rng, *shape) for name in cache_names("past_key_values", config)}


def pictures(rng, model, batch, _length):
    """At most 16 patches a side. DINOv2 states more, and so resizes its table of positions."""
    side = min(model.config.image_size, 16 * model.config.patch_size)
    return {"pixel_values": floats(rng, batch, 3, side, side)}


def padded_pictures(rng, model, batch, _length):
    height, width = model.config.d_model, model.config.d_model * 3 // 2
    mask = np.ones((batch, height, width), np.int64)
    mask[1:, :, width // 2 :] = 0
    return {"pixel_values": floats(rng, batch, 3, height, width), "pixel_mask": mask}


def spectrograms(rng, model, batch, _length):
    frames = 2 * model.config.max_source_positions
    return {"input_features": floats(rng, batch, model.config.num_mel_bins, frames)}


def embedded_tokens(rng, model, batch, length):
    return {"src": floats(rng, batch, length, model.linear1.in_features)}


def feature_maps(rng, model, batch, length):
    return {"input": floats(rng, batch, model.num_channels, length, batch + 2)}


@dataclass(frozen=True)
class Family:
    """`make_feeds` takes a generator, the module, a batch and a length."""

    make_feeds: Callable
    make_random: Callable
    make_pretrained: Callable | None = None

    def tiny(self):
        """Fresh biases are 0 and fresh norms 1, which would hide mistakes, so all get noise."""
        with torch.random.fork_rng([]), torch.no_grad():
            torch.manual_seed(0)
            model = self.make_random()
            for parameter in model.parameters():
                parameter += torch.randn_like(parameter) / 8
        return model.eval()

    def pretrained(self):
        return self.make_pretrained().eval()

    def export(self, model, path, **options):
        feeds = self.make_feeds(np.random.default_rng(0), model, *EXAMPLE_SIZES)
        inputs = {name: torch.from_numpy(array) for name, array in feeds.items()}
        if isinstance(model, CachedDecoder):
            ids, mask, *past = inputs.values()
            past_axes = [{0: "batch", 2: "past"}] * len(past)
            arguments = {
                "args": (ids, mask, past),
                "dynamic_shapes": (SEQUENCE, {0: "batch", 1: "total"}, past_axes),
                "input_names": list(inputs),
                "output_names": ["logits", *cache_names("present", model.config)],
            }
        else:
            axes = {name: FREE_AXES[name] for name in inputs}
            arguments = {"args": (), "kwargs": inputs, "dynamic_shapes": axes}
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(model, f=path, verbose=False, **arguments, **options)


def hub_family(make_feeds, hub_name, model_type, tiny, auto=AutoModel, wrap=lambda x: x, **both):
    """`tiny` has the settings that shrink the model, and `both` those of either size."""

    def make_random():
        return wrap(auto.from_config(AutoConfig.for_model(model_type, **tiny, **both)))

    def make_pretrained():
        return wrap(auto.from_pretrained(hub_name, dtype=torch.float32, **both))

    return Family(make_feeds, make_random, make_pretrained)


LAYER = {"num_hidden_layers": 1, "num_attention_heads": 4, "hidden_size": 32}
TEXT = LAYER | {"vocab_size": 64, "max_position_embeddings": 32}
MLP = {"intermediate_size": 48}
ENCODER_DECODER = {"d_model": 32} | {
    f"{part}_{setting}": value
    for part in ("encoder", "decoder")
    for setting, value in {"layers": 1, "attention_heads": 4, "ffn_dim": 48}.items()
}
RESNET = {
    "model_type": "resnet",
    "embedding_size": 8,
    "hidden_sizes": [8, 16],
    "depths": [1, 1],
    "out_features": ["stage2"],
}

FAMILIES = {
    "distilbert": hub_family(
        tokens, "distilbert/distilbert-base-uncased", "distilbert", TEXT | {"hidden_dim": 48}
    ),
    "cross-encoder": hub_family(
        token_pairs,
        "cross-encoder/ms-marco-MiniLM-L6-v2",
        "bert",
        TEXT | MLP | {"num_labels": 1},
        transformers.AutoModelForSequenceClassification,
    ),
    "mpnet": hub_family(tokens, "sentence-transformers/all-mpnet-base-v2", "mpnet", TEXT | MLP),
    "vit": hub_family(
        pictures,
        "google/vit-base-patch16-224",
        "vit",
        LAYER | MLP | {"image_size": 16, "patch_size": 4, "num_labels": 10},
        transformers.AutoModelForImageClassification,
    ),
    "dinov2": hub_family(
        pictures,
        "facebook/dinov2-small",
        "dinov2",
        LAYER | {"image_size": 38, "patch_size": 2},
    ),
    "detr": hub_family(
        padded_pictures,
        "facebook/detr-resnet-50",
        "detr",
        ENCODER_DECODER | {"backbone_config": RESNET, "num_queries": 6},
        transformers.AutoModelForObjectDetection,
    ),
    "whisper-encoder": hub_family(
        spectrograms,
        "openai/whisper-tiny",
        "whisper",
        ENCODER_DECODER | {"num_mel_bins": 8, "max_source_positions": 10},
        wrap=lambda model: model.encoder,
    ),
    "gpt2": hub_family(
        tokens,
        "distilbert/distilgpt2",
        "gpt2",
        TEXT | {"bos_token_id": 0, "eos_token_id": 0},
        transformers.AutoModelForCausalLM,
        use_cache=False,
    ),
    "llama": hub_family(
        tokens_with_past,
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "llama",
        TEXT | MLP | {"num_key_value_heads": 2},
        transformers.AutoModelForCausalLM,
        wrap=CachedDecoder,
    ),
    "encoder-layer": Family(
        embedded_tokens, lambda: torch.nn.TransformerEncoderLayer(32, 4, 48, batch_first=True)
    ),
    "group-norm": Family(feature_maps, lambda: torch.nn.GroupNorm(3, 6)),
}
