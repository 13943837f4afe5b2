"""The class `qkit.DeviceArray`."""

import sys
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from qkit import _native
from qkit._dlpack import PER_THREAD_STREAM, THE_CPU, THE_GPU, to_stream
from qkit._native import Error
from qkit._ports import format_shape

_NO_WAITING = -1  # As a consumer's stream.


class DeviceArray:
    """A dense array in the memory of the GPU, which other libraries take through DLPack.

    The constructor uploads a NumPy array. The memory is freed after the work that uses it.
    """

    def __init__(self, array: NDArray[Any]) -> None:
        if not isinstance(array, (np.ndarray, np.generic)):
            raise Error(f"a DeviceArray is made of a NumPy array, but got {type(array).__name__}")
        if array.dtype.kind not in "fiu" or array.dtype.itemsize > 8:
            raise Error(f"a DeviceArray cannot hold {array.dtype.name}")
        self._tensor = _native.DeviceTensor(np.require(array, array.dtype.name, ("C", "A", "E")))
        self._user: int | None = None  # The stream that was the last to take it.
        self._owner: object = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._tensor.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self._tensor.dtype)

    def numpy(self) -> NDArray[Any]:
        """Waits for the work that may write it, and returns a copy."""
        return self._tensor.download()

    def __array__(self, dtype: object = None, copy: bool | None = None) -> NoReturn:
        """Refuses, as NumPy would otherwise make an array of one object."""
        raise Error("a DeviceArray is on the GPU; use .numpy() to copy it to the host")

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Shares or copies the memory. The consumer's `stream` waits for its earlier users."""
        device = THE_GPU if dl_device is None else tuple(dl_device)
        if device == THE_CPU and copy is not False:
            return self.numpy().__dlpack__()
        if device != THE_GPU:
            raise BufferError("a DeviceArray is shared on its GPU, or else copied to the CPU")
        if copy and stream == _NO_WAITING:
            raise BufferError("a copy on the GPU needs the stream that will read it")

        handle = None if stream == _NO_WAITING else to_stream(stream)
        tensor = self._tensor.copy() if copy else self._tensor
        # The per-thread handle names another stream in each thread.
        is_in_order = self._user is None or self._user == handle != PER_THREAD_STREAM
        if handle is not None and (copy or not is_in_order):
            tensor.order_before(handle)
        if handle is not None and not copy:
            self._user = handle
        capsule = tensor.lend(handle, _find_owner(handle)).__dlpack__(max_version=max_version)
        if copy:
            tensor.mark_as_copy(capsule)
        return capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return THE_GPU

    def __repr__(self) -> str:
        return f"<qkit.DeviceArray of {self.dtype.name}{format_shape(self.shape)}>"


def adopt(tensor: _native.DeviceTensor, owner: object = None) -> DeviceArray:
    """`owner` holds the memory of a borrowed tensor."""
    array = DeviceArray.__new__(DeviceArray)
    array._tensor, array._user, array._owner = tensor, None, owner
    return array


def _find_owner(stream: int | None) -> object:
    """The end of a loan uses its stream. CuPy destroys those that nothing refers to, and PyTorch
    never does."""
    cupy = sys.modules.get("cupy")
    current = cupy and cupy.cuda.get_current_stream()
    return current if current and current.ptr == stream else None
