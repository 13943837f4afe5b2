"""Language models in each runtime, behind one interface."""

import ctypes
import json
from pathlib import Path
from typing import Any, Protocol

import numpy as np

import qkit
from bench import peers
from bench.data import Floats
from bench.decoder_models import Tokens, import_llama_cpp

PROMPT = 512  # The most tokens in one call.


class Decoder(Protocol):
    def reset(self) -> None:
        """Empties the cache."""

    def step(self, tokens: Tokens) -> object:
        """Adds tokens to the stream, and computes the logits of the last."""


class Qkit:
    def __init__(self, model: qkit.Model, target: str, threads: int | None, batch: int = 1) -> None:
        self._session = qkit.Session(model.with_positions(), target, threads)
        self.state, self._batch, self._length = self._session.new_state(batch), batch, 0

    def reset(self) -> None:
        self.state.reset()
        self._length = 0

    def step(self, tokens: Tokens, positions: Any = (-1,)) -> Floats:
        self._length += len(tokens)
        feed = {
            "input_ids": np.tile(tokens, (self._batch, 1)),
            "attention_mask": np.ones((self._batch, self._length), np.int64),
            "positions": np.array([positions]),
        }
        return np.asarray(self._session.run(None, feed, state=self.state)[0][0])

    def logits(self, tokens: Tokens) -> Floats:
        self.reset()
        return self.step(tokens, range(len(tokens)))


class LlamaCpp:
    """Through its C interface, since its Python class copies and samples."""

    def __init__(self, path: Path, threads: int, context: int, flash_attention: bool) -> None:
        self._api = api = import_llama_cpp()
        self._model = api.llama_model_load_from_file(bytes(path), api.llama_model_default_params())
        options = api.llama_context_default_params()
        options.n_ctx, options.n_batch, options.n_ubatch = context, PROMPT, PROMPT
        options.n_threads = options.n_threads_batch = threads
        options.flash_attn_type = int(flash_attention)
        self._context = api.llama_init_from_model(self._model, options)

    def __del__(self) -> None:
        self._api.llama_free(self._context)
        self._api.llama_model_free(self._model)

    def reset(self) -> None:
        self._api.llama_memory_clear(self._api.llama_get_memory(self._context), False)

    def step(self, tokens: Tokens, wants_all: bool = False) -> Floats:
        api, ids, flags = self._api, tokens.astype(np.int32), np.ones(len(tokens), np.int8)
        batch = api.llama_batch_get_one(ids.ctypes.data_as(api.llama_token_p), len(ids))
        if wants_all:
            batch.logits = flags.ctypes.data_as(ctypes.POINTER(ctypes.c_int8))
        if status := api.llama_decode(self._context, batch):
            raise peers.RefusedError(f"llama_decode gives {status}")
        words = api.llama_vocab_n_tokens(api.llama_model_get_vocab(self._model))
        shape = len(ids) if wants_all else 1, words
        return np.ctypeslib.as_array(api.llama_get_logits(self._context), shape)

    def logits(self, tokens: Tokens) -> Floats:
        self.reset()
        return self.step(tokens, wants_all=True).copy()


class OnnxRuntime:
    """Through its generator, which keeps the cache in place."""

    def __init__(self, folder: Path, threads: int, context: int) -> None:
        self._api = api = peers.import_without_telemetry("onnxruntime_genai")
        config, options = api.Config(str(folder)), {"intra_op_num_threads": threads}
        config.overlay(json.dumps({"model": {"decoder": {"session_options": options}}}))
        self._model = api.Model(config)
        self._options = api.GeneratorParams(self._model)
        self._options.set_search_options(max_length=context)
        self._generator = api.Generator(self._model, self._options)

    def reset(self) -> None:
        self._generator.rewind_to(0)

    def step(self, tokens: Tokens) -> None:
        self._generator.append_tokens(tokens.astype(np.int32))

    def logits(self, tokens: Tokens) -> Floats:
        """Needs a model that keeps those of all tokens."""
        self.reset()
        self.step(tokens)
        return np.array(self._generator.get_output("logits")[0])
