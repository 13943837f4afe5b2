"""A transposed convolution as an ordinary one, whose channels are then spread over pixels.

Input `i` and tap `k` meet at output `p = i * stride + k * dilation`, before any cropping. So the
outputs of one phase, `p % stride`, use only some of the taps, and are a convolution of stride 1.
With stride 2 and taps `a b c d`, phase 0 has the kernel `c a`, and phase 1 has `d b`. Each phase
gets output channels of its own, in the order (group, row phase, column phase, channel).
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit._importing import indexing, padding
from qkit._importing.dims import product
from qkit._importing.limits import check_index_count
from qkit._importing.tensor import Tensor


@dataclass(frozen=True)
class Axis:
    """The rows or the columns of a transposed convolution."""

    taps: int
    stride: int
    dilation: int
    crops: tuple[int, int]  # Of the outputs that some tap reaches. A negative one adds outputs.

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def surplus(self) -> int:
        """The result has `size * stride + surplus` indices."""
        return self.span - self.stride - sum(self.crops)

    @property
    def reach(self) -> int:
        """How many inputs back the last tap reads."""
        return (self.span - 1) // self.stride

    @property
    def spacing(self) -> int:
        """The dilation of the ordinary convolution."""
        return math.gcd(*(tap * self.dilation // self.stride for tap in range(self.taps))) or 1

    @property
    def kernel(self) -> int:
        """Its number of taps."""
        return self.reach // self.spacing + 1

    @property
    def pads(self) -> tuple[int, int]:
        """Just enough for the ordinary convolution to give every output that is kept."""
        before = self.reach - self.crops[0] // self.stride
        after = -(-(self.crops[0] + self.surplus) // self.stride)
        return max(before, 0), max(after, 0)

    @property
    def excess(self) -> tuple[int, int]:
        """The outputs that it gives beyond those."""
        before, after = self.pads
        start = self.crops[0] - (self.reach - before) * self.stride
        return start, (before + after - self.reach) * self.stride - start - self.surplus

    def sources(self) -> NDArray[Any]:
        """Returns the kernel of each phase, as taps that count from 1. A gap has 0."""
        kernels = np.zeros((self.stride, self.kernel), np.int64)
        back, phase = np.divmod(np.arange(self.taps) * self.dilation, self.stride)
        kernels[phase, (self.reach - back) // self.spacing] = np.arange(self.taps) + 1
        return kernels


@dataclass(frozen=True)
class Subpixels:
    rows: Axis
    columns: Axis
    groups: int

    @property
    def geometry(self) -> dict[str, Any]:
        """The attributes of the `qkit.conv`, but for its layout."""
        (top, bottom), (left, right) = self.rows.pads, self.columns.pads
        dilations = [self.rows.spacing, self.columns.spacing]
        return {"pads": [top, left, bottom, right], "dilations": dilations, "groups": self.groups}

    def filters(self, w: Tensor) -> Tensor:
        """Takes `[C, O / groups, KH, KW]` to `[O * phases, C / groups, KH', KW']`."""
        check_index_count(*(axis.stride * axis.kernel for axis in (self.rows, self.columns)))
        w = padding.pad(w, [(0, 0), (0, 0), (1, 0), (1, 0)], "zero")
        w = indexing.gather(w, 3, self.columns.sources())
        w = indexing.gather(w, 2, self.rows.sources())
        w = w.reshape([self.groups, w.shape[0] // self.groups, *w.shape[1:]])
        w = w.transpose([0, 3, 5, 2, 1, 4, 6])
        return w.reshape([product(w.shape[:4]), *w.shape[4:]])

    def by_channel(self, values: NDArray[Any]) -> NDArray[Any]:
        """Repeats what each output channel has, such as a bias, for its phases."""
        phases = self.rows.stride * self.columns.stride
        check_index_count(values.size, phases)
        return values.reshape(self.groups, 1, -1).repeat(phases, axis=1).ravel()

    def interleave(self, sums: Tensor) -> Tensor:
        """Finishes the convolution, in NHWC."""
        n, h, w, total = sums.shape
        down, across = self.rows.stride, self.columns.stride
        assert isinstance(total, int), "weights are constant, so their shape is static"
        channels, y = total // (down * across), sums
        if self.groups > 1 and down * across > 1:
            order = np.arange(total).reshape(self.groups, down * across, -1).swapaxes(0, 1)
            y = y.op("take", axis=3, indices=order.ravel().tolist())
        if down > 1:
            y = y.reshape([n, h, w, down, across * channels])
            y = y.transpose([0, 1, 3, 2, 4])
        y = y.reshape([n, h * down, w * across, channels])

        for index, axis in [(1, self.rows), (2, self.columns)]:
            start, end = axis.excess
            y = indexing.slice_axis(y, index, start, -end or indexing.END)
        return y
