"""Exports Hugging Face's decoders to ONNX, with their caches as inputs and outputs.

The names `past_key_values.*` and `present.*` tell qkit that those are a state.
"""

from pathlib import Path
from typing import Any

import torch
from transformers import DynamicCache, EncoderDecoderCache

TOKENS = {0: "batch", 1: "tokens"}


def _to_cache(past: list[Any]) -> Any:
    cache = DynamicCache()
    for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
        cache.update(keys, values, layer)
    return cache


def _from_cache(cache: Any) -> list[Any]:
    return [x for layer in cache.layers for x in (layer.keys, layer.values)]


class _LanguageModel(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Any, attention_mask: Any, past: list[Any]) -> Any:
        # A token's position counts only real tokens, so padding on either side changes nothing.
        positions = (attention_mask.cumsum(1) - 1).clamp(min=0)[:, past[0].shape[2] :]
        cache = _to_cache(past)
        inputs = {"attention_mask": attention_mask, "position_ids": positions, "cache": cache}
        return self.model(input_ids, **inputs, use_cache=True).logits, *_from_cache(cache)


class _WhisperDecoder(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.decoder, self.head = model.model.decoder, model.proj_out

    def forward(self, input_ids: Any, audio: Any, past: list[Any], heard: list[Any]) -> Any:
        own, cross = _to_cache(past), _to_cache(heard)
        for number, layer in enumerate(self.decoder.layers):
            attention = layer.encoder_attn
            keys, values = (
                project(audio).unflatten(2, (attention.num_heads, -1)).transpose(1, 2)
                for project in (attention.k_proj, attention.v_proj)
            )
            cross.update(keys, values, number)
        cache = EncoderDecoderCache(own, cross)
        states = self.decoder(input_ids, encoder_hidden_states=audio, cache=cache, use_cache=True)
        return self.head(states.last_hidden_state), *_from_cache(own), *_from_cache(cross)


def _export(
    module: Any, path: Path, inputs: dict[str, Any], axes: list[Any], caches: dict[str, Any]
) -> None:
    """`caches` has a list of tensors for each kind of cache, by a part of their names."""
    names = [
        f"{number // 2}{kind}.{('key', 'value')[number % 2]}"
        for kind, tensors in caches.items()
        for number in range(len(tensors))
    ]
    lengths = [[{0: "batch", 2: f"past{kind[1:]}"}] * len(it) for kind, it in caches.items()]
    torch.onnx.export(
        module.eval(),
        (*inputs.values(), *caches.values()),
        path,
        dynamic_shapes=(*axes, *lengths),
        input_names=[*inputs, *(f"past_key_values.{name}" for name in names)],
        output_names=["logits", *(f"present.{name}" for name in names)],
        verbose=False,
    )


def export_language_model(model: Any, path: Path) -> None:
    """The file takes `input_ids`, and an `attention_mask` over the past tokens and those."""
    ids = torch.ones(2, 3, dtype=torch.int64)
    with torch.no_grad():
        model(ids, cache=(cache := DynamicCache()), use_cache=True)
    inputs = {"input_ids": ids.repeat(1, 2), "attention_mask": ids.repeat(1, 3)}
    axes = [TOKENS, {0: "batch", 1: "total"}]
    _export(_LanguageModel(model), path, inputs, axes, {"": _from_cache(cache)})


def export_whisper(model: Any, encoder: Path, decoder: Path) -> None:
    """The decoder takes `input_ids` and `audio`, and keeps the keys and values of both.

    So its first call gets what the encoder gives, and later calls get audio of length 0.
    """
    config = model.config
    features = torch.zeros(2, config.num_mel_bins, 2 * config.max_source_positions)
    torch.onnx.export(
        model.model.encoder.eval(),
        (features,),
        encoder,
        dynamic_shapes=({0: "batch"},),
        input_names=["features"],
        output_names=["audio"],
        verbose=False,
    )
    heads = config.decoder_attention_heads
    caches = {
        kind: [
            torch.zeros(2, heads, length, config.d_model // heads)
            for _ in range(2 * config.decoder_layers)
        ]
        for kind, length in {".decoder": 4, ".encoder": 5}.items()
    }
    inputs = {
        "input_ids": torch.ones(2, 3, dtype=torch.int64),
        "audio": torch.zeros(2, 6, config.d_model),
    }
    _export(_WhisperDecoder(model), decoder, inputs, [TOKENS, {0: "batch", 1: "frames"}], caches)
