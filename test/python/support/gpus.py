"""Which CUDA driver the tests use: the system's if it has a suitable GPU, and else the emulator.

lit reads this too, with a Python that may lack NumPy.
"""

import ctypes
import functools
import os
import sys
from contextlib import contextmanager
from ctypes import byref, c_int, c_void_p

VARIABLE = "QKIT_CUDA_DRIVER"
SYSTEM_DRIVER = "libcuda.so.1"
EMULATOR = "libqkit-emulated-cuda.so"

_MAJOR_CAPABILITY, _MINOR_CAPABILITY = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*
_NON_BLOCKING = 1
_GLOBAL_MODE = 0


@functools.cache
def _describe(library):
    """Returns a driver's version and its GPU's capability, or zeros.

    This asks the driver itself, so that a fault in qkit's own detection fails a test.
    """
    version, device, major, minor = c_int(), c_int(), c_int(), c_int()
    try:
        driver = ctypes.CDLL(library)
    except OSError:
        return 0, (0, 0)
    failed = (
        driver.cuInit(0)
        or driver.cuDriverGetVersion(byref(version))
        or driver.cuDeviceGet(byref(device), 0)
        or driver.cuDeviceGetAttribute(byref(major), _MAJOR_CAPABILITY, device)
        or driver.cuDeviceGetAttribute(byref(minor), _MINOR_CAPABILITY, device)
    )
    return (0, (0, 0)) if failed else (version.value, (major.value, minor.value))


def system_has_gpu():
    version, capability = _describe(SYSTEM_DRIVER)
    return version >= 12000 and capability >= (8, 0)


def is_hopper(driver):
    version, capability = _describe(driver)
    return version >= 12040 and capability == (9, 0)


def list_targets():
    """Returns the GPU targets that the chosen driver can run."""
    return ("cuda", "cuda-sm90") if is_hopper(os.environ[VARIABLE]) else ("cuda",)


def choose_driver(emulator):
    """A driver that the environment names comes first."""
    return os.environ.get(VARIABLE) or (SYSTEM_DRIVER if system_has_gpu() else str(emulator))


def is_emulator(driver):
    return driver.endswith(EMULATOR)


def _call(name, *arguments):
    assert getattr(ctypes.CDLL(os.environ[VARIABLE]), name)(*arguments) == 0, name


def call_in_context(name, *arguments):
    """Calls the driver as another library would. An int is a handle."""
    context = c_void_p()
    _call("cuDevicePrimaryCtxRetain", byref(context), 0)
    _call("cuCtxPushCurrent_v2", context)
    try:
        _call(name, *(c_void_p(each) if isinstance(each, int) else each for each in arguments))
    finally:
        _call("cuCtxPopCurrent_v2", byref(c_void_p()))
        _call("cuDevicePrimaryCtxRelease_v2", 0)


@contextmanager
def new_stream():
    """Yields the handle of a stream that no other is ordered with."""
    stream = c_void_p()
    _call("cuInit", 0)
    _call("cuDevicePrimaryCtxRetain", byref(c_void_p()), 0)
    call_in_context("cuStreamCreate", byref(stream), _NON_BLOCKING)
    try:
        yield stream.value
    finally:
        call_in_context("cuStreamSynchronize", stream)
        call_in_context("cuStreamDestroy_v2", stream)
        _call("cuDevicePrimaryCtxRelease_v2", 0)


@contextmanager
def capture(stream, queue):
    """Captures what `queue` puts on the stream, and yields a function that replays it there.

    The mode is PyTorch's, in which no thread may wait or allocate meanwhile.
    """
    graph, runnable = c_void_p(), c_void_p()
    call_in_context("cuStreamBeginCapture_v2", stream, _GLOBAL_MODE)
    try:
        queue()
    finally:
        call_in_context("cuStreamEndCapture", stream, byref(graph))
        call_in_context("cuGraphInstantiateWithFlags", byref(runnable), graph, 0)
        call_in_context("cuGraphDestroy", graph)
        if sys.exception():
            call_in_context("cuGraphExecDestroy", runnable)

    def replay():
        call_in_context("cuGraphLaunch", runnable, stream)
        call_in_context("cuStreamSynchronize", stream)

    try:
        yield replay
    finally:
        call_in_context("cuGraphExecDestroy", runnable)
