"""Seeing a tensor's memory as the [outer, channels, inner] that kernels take."""

from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor


class Layout(NamedTuple):
    order: tuple[int, ...] | None  # of the axes in memory, or None for row-major
    inverse: tuple[int, ...]
    stored_shape: tuple[int, ...]  # in that order
    outer: int
    channels: int
    inner: int

    def to_array(self, tensor: Tensor) -> NDArray[Any]:
        """Copies only a tensor that has gaps, or another order."""
        stored = tensor if self.order is None else tensor.permute(self.order)
        array: NDArray[Any] = stored.contiguous().numpy()
        return array.reshape(self.outer, self.channels, self.inner)

    def to_tensor(self, array: NDArray[Any]) -> Tensor:
        # NumPy makes the view, since autograd forbids writing to a view that a Function returns.
        stored = array.reshape(self.stored_shape)
        return torch.from_numpy(stored if self.order is None else stored.transpose(self.inverse))


def layout_of(tensor: Tensor, axis: int | None) -> Layout:
    """The channels lie along `axis`. Without one, the tensor is a single channel."""
    return _layout(tensor.shape, None if tensor.is_contiguous() else tensor.stride(), axis)


@lru_cache(1024)
def _layout(shape: tuple[int, ...], strides: tuple[int, ...] | None, axis: int | None) -> Layout:
    axes = range(len(shape))
    order = tuple(axes if strides is None else sorted(axes, key=lambda i: -strides[i]))
    stored = tuple(shape[i] for i in order)
    if axis is None:
        outer, channels, inner = prod(stored[:1]), 1, prod(stored[1:])
    else:
        place = order.index(axis)
        outer, channels, inner = prod(stored[:place]), stored[place], prod(stored[place + 1 :])
    inverse = tuple(order.index(i) for i in axes)
    return Layout(None if strides is None else order, inverse, stored, outer, channels, inner)
