"""Which CUDA driver the tests use: the system's if it has a suitable GPU, and else the emulator.

lit reads this too, with a Python that may lack NumPy.
"""

import ctypes
import functools
import os
from contextlib import contextmanager
from ctypes import byref, c_int, c_void_p

VARIABLE = "QKIT_CUDA_DRIVER"
SYSTEM_DRIVER = "libcuda.so.1"
EMULATOR = "libqkit-emulated-cuda.so"

_MAJOR_CAPABILITY, _MINOR_CAPABILITY = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*
_NON_BLOCKING = 1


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


def hold_context(driver):
    """Making a real GPU's context anew for each short session would take most of the time."""
    if not is_emulator(driver) and system_has_gpu():
        ctypes.CDLL(driver).cuDevicePrimaryCtxRetain(byref(c_void_p()), 0)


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
