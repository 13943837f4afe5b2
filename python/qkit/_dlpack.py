"""Taking other libraries' GPU arrays and streams, by the DLPack and CUDA stream protocols."""

from typing import Any, Protocol, TypeAlias

from qkit._arguments import as_integer, shown, wrong
from qkit._native import Error

CUDA = "cuda"
THE_GPU = (2, 0)  # kDLCUDA, and the only device that qkit uses.

# CUDA's own handles, which DLPack shares.
LEGACY_STREAM = 1
PER_THREAD_STREAM = 2

THE_CPU = (1, 0)
_VERSION = (1, 3)
_HANDLE_LIMIT = 2**64

Stream: TypeAlias = Any  # What `to_stream` takes.


class DLPackArray(Protocol):
    def __dlpack__(self, *, stream: Any = None) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...


def is_gpu(target: str) -> bool:
    return target.startswith(CUDA)


def to_stream(stream: Stream) -> int:
    """Returns a CUstream other than 0, which DLPack forbids as ambiguous."""
    if stream is None:
        return LEGACY_STREAM
    handle = as_integer(_handle_of(stream))
    if handle is None or not 0 <= handle < _HANDLE_LIMIT:
        raise wrong("stream", "a CUDA stream, its integer handle or None", stream)
    return handle or LEGACY_STREAM


def _handle_of(stream: Stream) -> object:
    if hasattr(stream, "__cuda_stream__"):
        match stream.__cuda_stream__():
            case (0, handle):  # The first is the protocol's version.
                return handle
        return None
    # PyTorch's name, then CuPy's.
    return getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))


def is_dlpack(value: object) -> bool:
    return hasattr(value, "__dlpack__") and hasattr(value, "__dlpack_device__")


def borrow(role: str, array: DLPackArray, stream: int) -> object:
    """Returns a capsule, for one use, of an array that work on `stream` may then touch.

    Errors call the array `role`. The extension checks its type, shape and strides.
    """
    kind, ordinal = array.__dlpack_device__()
    if (kind, ordinal) != THE_GPU:
        raise Error(f"{role} must be on CUDA device 0, but is on {_device_name(kind, ordinal)}")
    try:
        return _export(array, stream)
    except (BufferError, RuntimeError) as cause:  # The last is PyTorch's.
        raise Error(f"{role} cannot be shared through DLPack: {cause}") from cause


def _export(array: Any, stream: int) -> object:
    """Only a capsule with a version can say that it is read-only."""
    try:
        return array.__dlpack__(stream=stream, max_version=_VERSION, copy=False)
    except TypeError:  # The protocol has a consumer try again for a producer from before 2024.
        return array.__dlpack__(stream=stream)


def _device_name(kind: int, ordinal: int) -> str:
    if kind == THE_CPU[0]:
        return "the CPU"
    if kind == THE_GPU[0]:
        return f"CUDA device {ordinal}"
    return f"a DLPack device of type {shown(int(kind))}"
