"""What ONNX Runtime's providers and options ask of a session.

Most only tune that runtime, and qkit passes them over. One that would change a result, or write
a file, is an error.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

from qkit import _native
from qkit._arguments import shown, wrong
from qkit._dlpack import CUDA
from qkit._native import Error

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]]

CPU_PROVIDER, CUDA_PROVIDER = "CPUExecutionProvider", "CUDAExecutionProvider"
_GPU_PROVIDERS = CUDA_PROVIDER, "TensorrtExecutionProvider"
# The starts of the names of providers' options that concern only memory, caches and search.
_TUNING = (
    *("arena_", "use_arena", "gpu_mem_limit", "cudnn_conv", "do_copy_in_default_stream"),
    *("enable_cuda_graph", "prefer_nhwc", "tunable_op", "use_ep_level_unified_stream"),
    *("trt_builder_", "trt_cuda_graph", "trt_engine_cache", "trt_max_", "trt_min_subgraph"),
    *("trt_profile_", "trt_timing_cache"),
)
_INEXACT_ENTRIES = (
    "mlas.enable_gemm_fastmath_arm64_bfloat16",
    "optimization.enable_gelu_approximation",
    "session.set_denormal_as_zero",
)
_OFF = ("", "0", "false", "none")
_PROPERTY = "metadata_props."


@dataclass(frozen=True)
class ModelMetadata:
    """What an ONNX file says of itself, under ONNX Runtime's names."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def to_metadata(entries: Mapping[str, str]) -> ModelMetadata:
    texts = "producer_name", "graph.name", "domain", "doc_string", "graph.doc_string"
    producer, graph, domain, description, of_graph = (entries.get(key, "") for key in texts)
    version = entries.get("model_version", "")
    custom = {k.removeprefix(_PROPERTY): it for k, it in entries.items() if k.startswith(_PROPERTY)}
    number = int(version) if version.removeprefix("-").isdecimal() else 0
    return ModelMetadata(producer, graph, domain, description, of_graph, number, custom)


def is_session_options(value: object) -> bool:
    return hasattr(value, "intra_op_num_threads")


def read_session_options(options: Any) -> int | None:
    """Returns the number of threads that they ask for."""
    if not is_session_options(options):
        raise wrong("sess_options", "an onnxruntime.SessionOptions", options)
    if options.optimized_model_filepath:
        raise Error("qkit writes no optimized_model_filepath; its disk cache serves that purpose")
    if options.enable_profiling:
        raise Error("qkit lacks enable_profiling; `qkit run MODEL --profile` times each kernel")
    for key in _INEXACT_ENTRIES:
        with suppress(RuntimeError):  # It is not set.
            if options.get_session_config_entry(key) not in _OFF:
                raise Error(f"qkit lacks the session option {key!r}, which would change results")
    return int(options.intra_op_num_threads) or None


def check_run_options(options: Any) -> None:
    if not hasattr(options, "terminate"):
        raise wrong("run_options", "an onnxruntime.RunOptions or None", options)
    if options.terminate:
        raise Error("the run was stopped, since run_options.terminate is set")


def choose_target(providers: Any, options: Any) -> str:
    """Takes the first that this machine has. Like ONNX Runtime, it falls back to the CPU."""
    for name, settings in list(_pair(providers, options)):
        if name == CPU_PROVIDER or (name in _GPU_PROVIDERS and _has_gpu()):
            _check_provider_options(name, settings)
            return "cpu" if name == CPU_PROVIDER else CUDA
    return "cpu"


def _pair(providers: Any, options: Any) -> Iterator[tuple[str, Mapping[str, Any]]]:
    if not isinstance(providers, list | tuple):
        raise wrong("providers", f"a list such as [{CPU_PROVIDER!r}]", providers)
    if options is not None and not (
        isinstance(options, list | tuple) and len(options) == len(providers)
    ):
        raise wrong("provider_options", "a list with a dict for each provider", options)
    for number, entry in enumerate(providers):
        match (
            entry
            if isinstance(entry, list | tuple)
            else (entry, options[number] if options else {})
        ):
            case (str() as name, Mapping() as settings) if name.endswith("ExecutionProvider"):
                yield name, settings
            case _:
                raise Error(
                    f"{shown(entry)} is no provider, such as {CPU_PROVIDER!r}, with options"
                )


def _check_provider_options(provider: str, settings: Mapping[str, Any]) -> None:
    for key, value in settings.items():
        if str(key).startswith(_TUNING) or str(value).lower() in _OFF:
            continue
        if key == "device_id":
            raise Error("qkit uses device 0; choose which that is with CUDA_VISIBLE_DEVICES")
        raise Error(f"qkit lacks the option {shown(key)} of {provider}, which may change results")


def _has_gpu() -> bool:
    try:
        return bool(_native.describe_gpu())
    except Error:
        return False
