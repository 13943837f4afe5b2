"""Tiny random language models, exported as the examples do it, and calls for them."""

import warnings

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from examples.export_decoders import export_language_model

WORDS = 112
_SIZES = {"vocab_size": WORDS, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
_GATED = {"intermediate_size": 96, "num_key_value_heads": 2}
SETTINGS = {
    "llama": _GATED | {"tie_word_embeddings": True},
    "mistral": _GATED | {"sliding_window": 5, "num_hidden_layers": 1},
    "gpt2": {"bos_token_id": 0, "eos_token_id": 0, "n_positions": 64, "num_hidden_layers": 1},
}


def with_noise(make):
    """Fresh biases are 0 and fresh norms 1, which would hide mistakes."""
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        model = make()
        for parameter in model.parameters():
            parameter += torch.randn_like(parameter) / 12
    return model.eval()


def export_decoder(kind, path):
    """Returns the module."""
    config = AutoConfig.for_model(kind, **_SIZES | SETTINGS[kind])
    module = with_noise(lambda: AutoModelForCausalLM.from_config(config))
    with warnings.catch_warnings(action="ignore"):
        export_language_model(module, path)
    return module


def texts(rng, count=8, length=48):
    ids = rng.integers(WORDS, size=(count, 1, length))
    return [{"input_ids": it, "attention_mask": np.ones_like(it)} for it in ids]


def play(session, ids, ends, mask=None, state=None, start=0, **more):
    """Returns the logits of calls that stop at `ends`."""
    state, logits = state or session.new_state(len(ids)), []
    mask = np.ones_like(ids) if mask is None else mask
    for first, end in zip([start, *ends], ends, strict=False):
        feed = {"input_ids": ids[:, first:end], "attention_mask": mask[:, :end], **more}
        logits += session.run(None, feed, state=state)
    return np.concatenate(logits, 1)
