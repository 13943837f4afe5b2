"""A language model from Hugging Face, in the files that each runtime takes."""

import importlib
import logging
import subprocess
import sys
from collections.abc import Iterator
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench import cache, data, peers
from bench.data import Floats

Tokens = NDArray[np.int64]


def import_example(name: str) -> Any:
    if (folder := str(Path(__file__).parent.parent / "examples")) not in sys.path:
        sys.path.append(folder)
    return importlib.import_module(name)


def import_llama_cpp() -> Any:
    """It would log each tensor that it loads."""
    api = importlib.import_module("llama_cpp")
    logging.getLogger("llama-cpp-python").setLevel(logging.ERROR)
    return api


class LanguageModel:
    def __init__(self, repository: str) -> None:
        self.repository = repository
        self.config = self._download("AutoConfig")

    @cached_property
    def module(self) -> Any:
        return self._download("AutoModelForCausalLM", dtype="float32").eval()

    def tokens(self, folder: Path | None, name: str) -> Tokens:
        text = data.find(folder, f"text/{name}").read_text(encoding="utf-8")
        return np.array(self._download("AutoTokenizer").encode(text, verbose=False))

    def logits(self, tokens: Tokens) -> Floats:
        """Those of PyTorch, in float."""
        import torch

        with torch.no_grad():
            return np.asarray(self.module(torch.from_numpy(tokens[np.newaxis])).logits[0].numpy())

    def count_multiplies(self) -> int:
        """Those of one token in the layers, without attention and the head."""
        return sum(
            it.numel()
            for name, it in self.module.named_parameters()
            if it.ndim == 2 and "layers" in name
        )

    def onnx_file(self) -> Path:
        export = import_example("export_decoders")

        def write(folder: Path) -> None:
            folder.mkdir()
            export.export_language_model(self.module, folder / "model.onnx")

        name = self._name("onnx", "torch", "transformers", more=Path(export.__file__).read_bytes())
        return cache.file(name, write) / "model.onnx"

    def onnxruntime_folder(self, keeps_last: bool) -> Path:
        """What ONNX Runtime's model builder writes for a CPU, in 4 bits."""
        peers.import_without_telemetry("onnxruntime_genai")

        def write(folder: Path) -> None:
            command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-p", "int4"]
            command += ["-m", self.repository, "-e", "cpu", "-o", str(folder)]
            command += ["-c", str(folder.parent / "downloads"), "--extra_options", "hf_token=false"]
            command += [f"prune_lm_head={str(keeps_last).lower()}"]
            subprocess.run(command, check=True, capture_output=True)

        return cache.file(self._name(f"int4-{keeps_last:d}", "onnxruntime-genai"), write)

    def gguf_file(self, kind: str) -> Path:
        """Quantized by llama.cpp with its defaults. It holds no tokenizer, as qkit's does not."""
        llama_cpp = import_llama_cpp()

        def write(path: Path) -> None:
            self._write_gguf(floats := path.with_name("float.gguf"))
            options = llama_cpp.llama_model_quantize_default_params()
            options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
            if llama_cpp.llama_model_quantize(bytes(floats), bytes(path), options):
                raise data.UnavailableError(f"llama.cpp cannot quantize {self.repository}")

        return cache.file(self._name(kind, "llama-cpp-python"), write)

    def _write_gguf(self, path: Path) -> None:
        import gguf

        config = self.config
        file = gguf.GGUFWriter(path, "llama")
        file.add_context_length(config.max_position_embeddings)
        file.add_embedding_length(config.hidden_size)
        file.add_block_count(config.num_hidden_layers)
        file.add_feed_forward_length(config.intermediate_size)
        file.add_head_count(config.num_attention_heads)
        file.add_head_count_kv(config.num_key_value_heads)
        file.add_layer_norm_rms_eps(config.rms_norm_eps)
        file.add_rope_freq_base(config.rope_parameters["rope_theta"])
        file.add_rope_dimension_count(config.head_dim)
        file.add_vocab_size(config.vocab_size)
        file.add_tokenizer_model("none")
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
        for name, values in self._weights():
            file.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values)
        file.write_header_to_file()
        file.write_kv_data_to_file()
        file.write_tensors_to_file()
        file.close()

    def _weights(self) -> Iterator[tuple[str, Floats]]:
        """llama.cpp turns neighbouring channels, where Hugging Face turns halves."""
        for name, parameter in self.module.named_parameters():
            values = parameter.detach().numpy()
            if name.endswith(("q_proj.weight", "k_proj.weight")):
                halves = values.reshape(-1, 2, self.config.head_dim // 2, values.shape[1])
                values = halves.swapaxes(1, 2).reshape(values.shape)
            yield name, values

    def _name(self, form: str, *distributions: str, more: bytes = b"") -> str:
        versions = (metadata.version(name).encode() for name in distributions)
        return f"{Path(self.repository).name}.{cache.fingerprint(*versions, more)}.{form}"

    def _download(self, kind: str, **options: Any) -> Any:
        return data.download(kind, self.repository, **options)
