"""Times calls that are shorter than their own launch, through the driver and without PyTorch."""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_float, c_void_p
from functools import cache

BURSTS, CALLS = 3, 8
PAUSE_MICROSECONDS = 1000


@cache
def _driver() -> ctypes.CDLL:
    driver, context = ctypes.CDLL("libcuda.so.1"), c_void_p()
    if (
        driver.cuInit(0)
        or driver.cuDevicePrimaryCtxRetain(byref(context), 0)
        or driver.cuCtxSetCurrent(context)
    ):
        raise OSError("cannot open the GPU")
    return driver


def _call(name: str, *arguments: object) -> None:
    if code := getattr(_driver(), name)(*arguments):
        raise OSError(f"{name} failed with error {code}")


def least_seconds(call: Callable[[], object]) -> float:
    """Takes the best of a few bursts on the default stream, as other processes may use the GPU."""
    start, end, milliseconds = c_void_p(), c_void_p(), c_float()
    for event in start, end:
        _call("cuEventCreate", byref(event), 0)
    times = []
    for _ in range(BURSTS):
        # The stream pauses while the host fills it.
        _call("cuLaunchHostFunc", None, ctypes.CDLL(None).usleep, c_void_p(PAUSE_MICROSECONDS))
        call()
        _call("cuEventRecord", start, None)
        for _ in range(CALLS):
            call()
        _call("cuEventRecord", end, None)
        _call("cuEventSynchronize", end)
        _call("cuEventElapsedTime", byref(milliseconds), start, end)
        times.append(milliseconds.value / 1e3 / CALLS)
    for event in start, end:
        _call("cuEventDestroy_v2", event)
    return min(times)
