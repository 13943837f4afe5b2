"""ONNX Runtime's IOBinding: inputs and outputs that stay in place from run to run."""

import ctypes
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qkit import _native
from qkit._arguments import as_integer, shown, to_choice, wrong
from qkit._device_array import DeviceArray, adopt
from qkit._dlpack import is_gpu
from qkit._lazy_imports import IMPORTING
from qkit._native import Error
from qkit._ports import TensorInfo, format_names, format_shape, to_dtype

if TYPE_CHECKING:
    from qkit._session import Session

_DEVICES = "cpu", "cuda"


@dataclass(frozen=True)
class BoundValue:
    """An output, with the methods of ONNX Runtime's OrtValue."""

    _array: NDArray[Any] | DeviceArray
    _port: TensorInfo

    def numpy(self) -> NDArray[Any]:
        array = self._array
        return array.numpy().view(to_dtype(self._port)) if isinstance(array, DeviceArray) else array

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def device_name(self) -> str:
        return _DEVICES[isinstance(self._array, DeviceArray)]

    def data_type(self) -> str:
        return self._port.type

    def is_tensor(self) -> bool:
        return True


class IOBinding:
    """What `Session.io_binding` returns. Memory that is bound by its address must stay alive."""

    def __init__(self, session: "Session") -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, Any] = {}  # An array, or the device on which to make one.
        self._results: list[BoundValue] | None = None

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        _find("input", name, self._session.get_inputs())
        self._inputs[name] = arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        port = _find("input", name, self._session.get_inputs())
        device = self._to_device(device_type, device_id)
        self._inputs[name] = _view(port, device, element_type, shape, buffer_ptr)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run makes a new array."""
        port = _find("output", name, self._session.get_outputs())
        device = self._to_device(device_type, device_id)
        is_given = buffer_ptr is not None
        self._outputs[name] = (
            _view(port, device, element_type, shape, buffer_ptr) if is_given else device
        )

    def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
        self._inputs[name] = self._share(_find("input", name, self._session.get_inputs()), ortvalue)

    def bind_ortvalue_output(self, name: str, ortvalue: Any) -> None:
        port = _find("output", name, self._session.get_outputs())
        self._outputs[name] = self._share(port, ortvalue)

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results = None

    def synchronize_inputs(self) -> None:
        """There is nothing to wait for: binding copies nothing."""

    def synchronize_outputs(self) -> None:
        """There is nothing to wait for: a run has ended when it returns."""

    def get_outputs(self) -> list[BoundValue]:
        """Returns those of the last run, in the order in which they were bound."""
        if self._results is None:
            raise Error("there are no outputs before run_with_iobinding")
        return [*self._results]

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def _share(self, port: TensorInfo, value: Any) -> Any:
        """Returns an array in the value's memory, which keeps the value alive."""
        if isinstance(value, BoundValue):
            self._to_device(value.device_name(), 0)
            if value.data_type() != port.type:
                raise wrong(f"the type of {port.name!r}", port.type, value.data_type())
            return value._array
        if not hasattr(value, "data_ptr") or not hasattr(value, "element_type"):
            raise wrong("ortvalue", "an onnxruntime.OrtValue", value)
        device = self._to_device(value.device_name(), 0)
        return _view(port, device, value.element_type(), value.shape(), value.data_ptr(), value)

    def _to_device(self, kind: str, number: int) -> str:
        if to_choice("device_type", kind, _DEVICES) == "cuda" and not is_gpu(self._session.target):
            raise Error(f"memory on a GPU needs the target 'cuda', not {self._session.target!r}")
        to_choice("device_id", number, [0])
        return kind

    def _run(self, session: "Session") -> None:
        if session is not self._session:
            raise Error("the binding is that of another session")
        if not self._outputs:
            raise Error("no output is bound")
        names, self._results = list(self._outputs), None
        on_gpu = {name: it for name, it in self._outputs.items() if isinstance(it, DeviceArray)}
        if on_gpu or any(isinstance(it, str) and it == "cuda" for it in self._outputs.values()):
            arrays = session.run_on_device(names, self._inputs, outputs=on_gpu)
            DeviceArray(np.empty(0)).numpy()  # It waits for qkit's work.
        else:
            arrays = session.run(names, self._inputs)

        results = to_values(session, names, arrays)
        for name, result in zip(names, results, strict=True):
            if (
                isinstance(place := self._outputs[name], np.ndarray)
                and list(place.shape) != result.shape()
            ):
                raise Error(
                    f"output {name!r} has the shape {format_shape(result.shape())}, but is bound "
                    f"to {format_shape(place.shape)}"
                )
        self._results = [*map(_deliver, results, self._outputs.values())]


def to_values(
    session: "Session", names: Sequence[str] | None, arrays: Sequence[Any]
) -> list[BoundValue]:
    ports = {port.name: port for port in session.get_outputs()}
    return [BoundValue(it, ports[name]) for name, it in zip(names or ports, arrays, strict=True)]


def _deliver(result: BoundValue, place: Any) -> BoundValue:
    if isinstance(place, np.ndarray):
        place[...] = result.numpy()
        return BoundValue(place, result._port)
    return BoundValue(result.numpy(), result._port) if place == "cpu" else result


def _find(role: str, name: str, ports: Sequence[TensorInfo]) -> TensorInfo:
    for port in ports:
        if port.name == name:
            return port
    known = format_names(port.name for port in ports)
    raise Error(f"there is no {role} {shown(name)}; the model's {role}s are {known}")


def _view(
    port: TensorInfo, device: str, element_type: Any, shape: Any, address: Any, owner: object = None
) -> Any:
    dtype = to_dtype(port)
    if not _is_type(element_type, dtype):
        raise wrong(f"the element_type of {port.name!r}", dtype.name, element_type)
    sizes = [as_integer(size) for size in shape] if np.iterable(shape) else [None]
    if not all(size is not None and size >= 0 for size in sizes):
        raise wrong(f"the shape of {port.name!r}", "a list of sizes", shape)
    count = math.prod(map(int, shape))
    if as_integer(address) is None or (count and not 0 < address < 2**64):
        raise wrong("buffer_ptr", "an address", address)
    if device == "cuda":
        return adopt(_native.DeviceTensor.borrow(address, _find_storage(dtype), list(shape)), owner)
    memory: Any = (ctypes.c_char * (count * dtype.itemsize)).from_address(int(address))
    memory.owner = owner
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)


def _is_type(element_type: Any, dtype: np.dtype[Any]) -> bool:
    """It is NumPy's, or ONNX's number."""
    if as_integer(element_type) is not None:
        with IMPORTING:
            from qkit._onnx.reading import type_name

        return type_name(element_type) == dtype.name
    return element_type is not None and bool(dtype == element_type)


def _find_storage(dtype: np.dtype[Any]) -> str:
    if dtype.name in ("bool", "uint32", "uint64"):
        return {"bool": "uint8"}.get(dtype.name, dtype.name[1:])
    if dtype.kind not in "fiu" or (dtype.itemsize == 1 and dtype.kind == "f"):
        raise Error(f"memory on a GPU cannot be bound as {dtype.name}")
    return dtype.name
