"""Which CUDA driver the tests use: the system's if it has a suitable GPU, and else the emulator.

lit reads this too, with a Python that may lack NumPy.
"""

import ctypes
import os
from contextlib import contextmanager
from ctypes import byref, c_int, c_void_p

VARIABLE = "QKIT_CUDA_DRIVER"
SYSTEM_DRIVER = "libcuda.so.1"
EMULATOR = "libqkit-emulated-cuda.so"

_MAJOR_CAPABILITY = 75  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
_NON_BLOCKING = 1


def system_has_gpu():
    """Asks the driver itself, so that a fault in qkit's own detection fails a test."""
    try:
        driver = ctypes.CDLL(SYSTEM_DRIVER)
    except OSError:
        return False
    version, device, major = c_int(), c_int(), c_int()
    failed = (
        driver.cuInit(0)
        or driver.cuDriverGetVersion(byref(version))
        or driver.cuDeviceGet(byref(device), 0)
        or driver.cuDeviceGetAttribute(byref(major), _MAJOR_CAPABILITY, device)
    )
    return not failed and version.value >= 12000 and major.value >= 8


def choose_driver(emulator):
    """A driver that the environment names comes first."""
    return os.environ.get(VARIABLE) or (SYSTEM_DRIVER if system_has_gpu() else str(emulator))


def is_emulator(driver):
    return driver.endswith(EMULATOR)


@contextmanager
def new_stream():
    """Yields the handle of a stream that no other is ordered with."""
    driver, context, stream = ctypes.CDLL(os.environ[VARIABLE]), c_void_p(), c_void_p()

    def call(name, *arguments):
        assert getattr(driver, name)(*arguments) == 0, name

    def call_in_context(name, *arguments):
        call("cuCtxPushCurrent_v2", context)
        call(name, *arguments)
        call("cuCtxPopCurrent_v2", byref(c_void_p()))

    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", byref(context), 0)
    call_in_context("cuStreamCreate", byref(stream), _NON_BLOCKING)
    try:
        yield stream.value
    finally:
        call_in_context("cuStreamSynchronize", stream)
        call_in_context("cuStreamDestroy_v2", stream)
        call("cuDevicePrimaryCtxRelease_v2", 0)
