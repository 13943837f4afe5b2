"""A transposed convolution as an ordinary one, whose channels are then spread over pixels.

Input `i` and tap `k` meet at output `p = i * stride + k * dilation`, before any cropping. So the
outputs of one phase, `p % stride`, use only some of the taps, and are a convolution of stride 1.
With stride 2 and taps `a b c d`, phase 0 has the kernel `c a`, and phase 1 has `d b`. Each phase
gets output channels of its own, in the order (group, row phase, column phase, channel).
"""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit._importing import constants, selections
from qkit._importing.builder import Builder
from qkit._importing.extents import Extent, product
from qkit._importing.operands import Tensor
from qkit._importing.weights import Meaning, Weights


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

    def place(self, tap: int) -> tuple[int, int]:
        """Returns a tap's phase, and its position in the kernel of that phase."""
        back, phase = divmod(tap * self.dilation, self.stride)
        return phase, (self.reach - back) // self.spacing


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

    def weights(self, source: Weights) -> Weights:
        """Takes `[C, O / groups, KH, KW]` to `[O * phases, C / groups, KH', KW']`."""
        if source.meaning is None:
            return Weights(self._filters(source.values, 0), None)
        scales, zero_points = (self._by_filter(array) for array in source.parameters())
        if any((array != array[:, :1]).any() for array in (scales, zero_points)):
            return Weights(self._filters(source.floats(), 0), None)
        zeros = self.by_channel(zero_points[:, 0])
        meaning = Meaning(self.by_channel(scales[:, 0]).tolist(), zeros.tolist(), 0)
        codes = self._filters(source.values, zeros.reshape(-1, 1, 1, 1))
        return Weights(codes, source.meaning if source.meaning.axis is None else meaning)

    def by_channel(self, values: NDArray[Any]) -> NDArray[Any]:
        """Repeats what each output channel has, such as a bias, for its phases."""
        phases = self.rows.stride * self.columns.stride
        constants.check_size([values.size, phases])
        return values.reshape(self.groups, 1, -1).repeat(phases, axis=1).ravel()

    def interleave(self, build: Builder, sums: Tensor, image: tuple[Extent, ...]) -> Tensor:
        """Finishes the convolution, in NHWC. `image` is the height and width of its input."""
        n, h, w, total = sums.shape
        down, across = self.rows.stride, self.columns.stride
        assert isinstance(total, int), "weights are constant, so their shape is static"
        channels, y = total // (down * across), sums
        if self.groups > 1 and down * across > 1:
            order = np.arange(total).reshape(self.groups, down * across, -1).swapaxes(0, 1)
            y = build.op("take", y, axis=3, indices=order.ravel().tolist())
        if down > 1:
            y = build.reshape(y, [n, h, w, down, across * channels])
            y = build.op("transpose", y, permutation=[0, 1, 3, 2, 4])
        y = build.reshape(y, [n, product([h, down]), product([w, across]), channels])

        for index, axis in [(1, self.rows), (2, self.columns)]:
            start, end = axis.excess
            y = build.tensor(selections.slice_axis(build, y, index, start, -end or selections.END))
            if axis.surplus == 0:  # A later op may need to know that symbolic size.
                size = product([image[index - 1], axis.stride])
                y = replace(y, shape=(*y.shape[:index], size, *y.shape[index + 1 :]))
        return y

    def _grouped(self, array: NDArray[Any]) -> NDArray[Any]:
        """Returns `[groups, O / groups, C / groups, KH, KW]`."""
        return array.reshape(self.groups, -1, *array.shape[1:]).swapaxes(1, 2)

    def _by_filter(self, array: NDArray[Any]) -> NDArray[Any]:
        return self._grouped(array).reshape(self.groups * array.shape[1], -1)

    def _filters(self, values: NDArray[Any], zero: Any) -> NDArray[Any]:
        taps, axes = self._grouped(values), (self.rows, self.columns)
        kernel = [axis.reach // axis.spacing + 1 for axis in axes]
        shape = [self.groups, *(axis.stride for axis in axes), *taps.shape[1:3], *kernel]
        constants.check_size(shape)
        filters = np.empty([math.prod(shape[:4]), *shape[4:]], values.dtype)
        filters[...] = zero
        phases = filters.reshape(shape)
        for row, column in itertools.product(range(self.rows.taps), range(self.columns.taps)):
            (down, y), (across, x) = self.rows.place(row), self.columns.place(column)
            phases[:, down, across, :, :, y, x] = taps[..., row, column]
        return filters
