"""A stand-in for another library's GPU arrays, with any offset, strides and device."""

import ctypes
from ctypes import c_char_p, c_int32, c_void_p, py_object

import numpy as np

import qkit

CUDA = 2  # kDLCUDA
IS_COPIED = 2  # DLPACK_FLAG_BITMASK_IS_COPIED

_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _TensorStart(ctypes.Structure):
    """The first fields of a DLTensor."""

    _fields_ = (("data", c_void_p), ("device_type", c_int32), ("device_id", c_int32))


def _tensor(capsule):
    return _TensorStart.from_address(_capsule_pointer(capsule, b"dltensor"))


def flags_of(capsule):
    """They follow the version and two pointers."""
    return ctypes.c_uint64.from_address(_capsule_pointer(capsule, b"dltensor_versioned") + 24).value


def address_of(array):
    capsule = array.__dlpack__(stream=-1)
    return _tensor(capsule).data


class ForeignArray:
    """A copy of `values` on the GPU, between guard bytes, and `offset` elements off alignment.

    `view` may slice or transpose it, as it would a NumPy array.
    """

    _GUARD = 256
    _PATTERN = 0xA5

    def __init__(self, values, offset=0, view=lambda array: array, device=(CUDA, 0)):
        self.streams = []  # What each call of __dlpack__ named.
        self._device = device
        start = self._GUARD + offset * values.itemsize
        self._span = slice(start, start + values.nbytes)
        image = np.full(self._span.stop + self._GUARD, self._PATTERN, np.uint8)
        image[self._span] = np.frombuffer(values.tobytes(), np.uint8)
        self._memory = qkit.DeviceArray(image)
        # NumPy only describes these bytes, and never reads them.
        raw = (ctypes.c_uint8 * values.nbytes).from_address(address_of(self._memory) + start)
        self._whole = np.frombuffer(raw, values.dtype).reshape(values.shape)
        self._view = view(self._whole)

    def numpy(self):
        """Also checks that nothing has been written around the array."""
        image = self._memory.numpy()
        assert (np.delete(image, self._span) == self._PATTERN).all()
        return image[self._span].view(self._whole.dtype).reshape(self._whole.shape)

    def __dlpack__(self, *, stream=None):
        self.streams.append(stream)
        capsule = self._view.__dlpack__()
        tensor = _tensor(capsule)
        tensor.device_type, tensor.device_id = self._device
        return capsule

    def __dlpack_device__(self):
        return self._device
