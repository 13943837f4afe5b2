"""The emulated CUDA driver. test/Emulator/Control.h documents its controls."""

import ctypes
import functools
import importlib.util
import shutil
from collections import Counter
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path
from typing import NamedTuple

import numpy as np

LIBRARY = Path(__file__).resolve().parents[3] / "build/dev/lib/libqkit-emulated-cuda.so"

RESOURCES = (
    "context",
    "current_context",
    "device_memory",
    "host_memory",
    "module",
    "graph",
    "graph_exec",
    "stream",
    "event",
)
LEGACY_STREAM = 1
PER_THREAD_STREAM = 2
OUT_OF_MEMORY = 2
UNKNOWN_ERROR = 999


class Call(NamedTuple):
    name: str
    bytes: int | None = None
    stream: int | None = None


class NodeParameters(ctypes.Structure):
    _fields_ = (
        ("function", c_void_p),
        ("shape", c_uint * 7),
        ("arguments", ctypes.POINTER(c_void_p)),
        ("unused", c_void_p * 3),
    )


class DriverError(Exception):
    """A failed driver call. `name` is that of its CUresult."""

    def __init__(self, function, code):
        name = c_char_p()
        library().cuGetErrorName(code, byref(name))
        self.name = (name.value or b"?").decode()
        super().__init__(f"{function}: {self.name}: {diagnostic()}")


@functools.cache
def library():
    loaded = ctypes.CDLL(str(LIBRARY))
    loaded.emulatorGetCalls.restype = c_char_p
    loaded.emulatorGetDiagnostic.restype = c_char_p
    loaded.emulatorGetLastModule.restype = c_char_p
    loaded.emulatorCountLive.restype = c_int64
    return loaded


def find_ptxas():
    """Returns the path of NVIDIA's assembler, or None."""
    spec = importlib.util.find_spec("nvidia")
    folders = spec.submodule_search_locations if spec else []
    packaged = (Path(folder) / "cuda_nvcc/bin/ptxas" for folder in folders)
    return next((str(path) for path in packaged if path.exists()), shutil.which("ptxas"))


# The controls.


def reset():
    library().emulatorReset()


def restore_defaults():
    library().emulatorRestoreDefaults()


def calls():
    def parse(name, *fields):
        return Call(name, **{key: int(value) for key, value in (f.split("=") for f in fields)})

    return [parse(*line.split()) for line in library().emulatorGetCalls().decode().splitlines()]


def clear_calls():
    library().emulatorClearCalls()


def count_live(kind):
    count = library().emulatorCountLive(kind.encode())
    assert count >= 0, f"no resource is called {kind}"
    return count


def live():
    """Counts the resources of each kind that has any."""
    return {kind: count for kind in RESOURCES if (count := count_live(kind))}


def held():
    """Counts them, less the one retain by which qkit keeps the context."""
    return dict(Counter(live()) - Counter(context=1))


def fail_call(name="", *, skip=0, code=UNKNOWN_ERROR):
    library().emulatorFailCall(name.encode(), skip, code)


def is_failure_pending():
    return bool(library().emulatorIsFailurePending())


def set_device_count(count):
    library().emulatorSetDeviceCount(count)


def set_compute_capability(major, minor):
    library().emulatorSetComputeCapability(major, minor)


def set_driver_version(version):
    library().emulatorSetDriverVersion(version)


def set_memory_size(size):
    library().emulatorSetMemorySize(c_uint64(size))


def last_module():
    return library().emulatorGetLastModule().decode()


def diagnostic():
    return library().emulatorGetDiagnostic().decode()


# The driver. Handles and device addresses are plain integers.


def call(function, *arguments):
    """Calls the driver by symbol name. An int is passed in 64 bits, which suits any parameter."""
    widened = (c_uint64(a) if isinstance(a, int) else a for a in arguments)
    if code := getattr(library(), function)(*widened):
        raise DriverError(function, code)


def create(function, *arguments):
    """Calls a function that returns a handle or an address through its first parameter."""
    result = c_uint64()
    call(function, byref(result), *arguments)
    return result.value


@contextmanager
def context(device=0):
    """Makes the device's primary context current."""
    call("cuInit", 0)
    handle = create("cuDevicePrimaryCtxRetain", device)
    call("cuCtxPushCurrent_v2", handle)
    try:
        yield handle
    finally:
        library().cuCtxPopCurrent_v2(None)
        library().cuDevicePrimaryCtxRelease_v2(c_int(device))


def allocate(size):
    return create("cuMemAlloc_v2", size)


def free(address):
    call("cuMemFree_v2", address)


def allocate_pinned(size):
    """Returns pinned bytes, to be freed with cuMemFreeHost."""
    address = create("cuMemAllocHost_v2", size)
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


def write(address, array, stream=0):
    array = np.ascontiguousarray(array)
    call("cuMemcpyHtoDAsync_v2", address, array.ctypes.data, c_size_t(array.nbytes), stream)


def upload(array, stream=0):
    """Returns a new allocation that holds the array."""
    address = allocate(array.nbytes)
    write(address, array, stream)
    synchronize(stream)
    return address


def download(address, shape, dtype, stream=0):
    array = np.empty(shape, dtype)
    call("cuMemcpyDtoHAsync_v2", array.ctypes.data, address, array.nbytes, stream)
    synchronize(stream)
    return array


def create_stream(*, blocking=False):
    """A blocking stream is ordered with the legacy one."""
    return create("cuStreamCreate", 0 if blocking else 1)


def destroy_stream(stream):
    call("cuStreamDestroy_v2", stream)


def synchronize(stream=0):
    call("cuStreamSynchronize", stream)


def load_module(ptx):
    return create("cuModuleLoadData", ptx.encode())


def get_function(module, name):
    return create("cuModuleGetFunction", module, name.encode())


def pack_arguments(arguments):
    """Returns `kernelParams` for integers of up to 64 bits."""
    values = [c_uint64(argument) for argument in arguments]
    pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
    pointers.keep_alive = values
    return pointers


def launch(function, arguments, *, grid=(1, 1, 1), block=(32, 1, 1), shared=0, stream=0):
    parameters = pack_arguments(arguments)
    call("cuLaunchKernel", function, *grid, *block, shared, stream, parameters, None)
