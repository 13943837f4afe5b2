"""Matrices with a scale for each block of a column, which stay packed."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from qkit._importing.builder import Builder
from qkit._importing.tensor import Tensor
from qkit._packed_layout import GROUP, Array, pack_codes, pack_parameters

_BLOCKS = [2**exponent for exponent in range(4, 21)]
_LARGEST_ROUNDED_BLOCK = 256


def is_block(size: int) -> bool:
    return size in _BLOCKS


@dataclass(frozen=True)
class BlockMatrix:
    """`codes` is `[channels, inputs]` and unsigned. The others have a column for each block."""

    codes: Array
    scales: Array
    zeros: Array
    bits: int
    block: int

    def __post_init__(self) -> None:
        channels, inputs = self.codes.shape
        wanted = [channels, -(-inputs // self.block)]
        for role, values in (("scales", self.scales), ("zero points", self.zeros)):
            if list(values.shape) != wanted:
                raise ValueError(f"its {role} must be {wanted}, but are {list(values.shape)}")

    @property
    def takes_codes(self) -> bool:
        """Whether `multiply_rounded` can be used."""
        is_whole = self.codes.shape[1] % self.block == 0
        return self.bits <= 4 and is_whole and GROUP <= self.block <= _LARGEST_ROUNDED_BLOCK

    def weights(self, build: Builder) -> Tensor:
        """Returns floats of shape `[inputs, channels]`."""
        return self._op("unpack", build)

    def rows(self, indices: Tensor) -> Tensor:
        return self._op("unpack_columns", indices.build, indices.indices())

    def multiply_rounded(self, x: Tensor) -> Tensor:
        """Rounds each block of `x` to 8 bits, and multiplies in integers."""
        *outer, inputs = x.shape
        if not x.build.graph.require(inputs, self.codes.shape[1]):
            raise ValueError(f"it takes rows of {self.codes.shape[1]}, but got {list(x.shape)}")
        blocks = x.reshape([*(outer or [1]), self.codes.shape[1] // self.block, self.block])
        y = self._op("block_matmul", x.build, blocks.op("round_rows", element="uint8"))
        return y.reshape([*outer, y.shape[-1]])

    def _op(self, name: str, build: Builder, *first: Tensor) -> Tensor:
        channels, inputs = self.codes.shape

        # Bytes are signed there.
        bits, offset, usual = (4, 0, 8) if self.bits <= 4 else (8, 128, 0)
        parameters = [self.scales.astype(np.float32)]
        zeros = self.zeros.astype(np.float32) - offset
        if (zeros != usual).any():
            is_whole = np.isin(zeros, range(-128, 128)).all()
            parameters.append(zeros.astype(np.int8) if is_whole else zeros)
        arrays = [
            pack_codes(self.codes ^ np.uint8(offset), bits),
            *(pack_parameters(it, inputs, self.block) for it in parameters),
        ]
        operands = [*first, *(_store(build, array) for array in arrays)]
        attributes: dict[str, Any] = {"shape": [inputs, channels], "block": self.block}
        result = operands[0].op(name, *operands[1:], element="float32", **attributes)
        return result.restated("float32")


def _store(build: Builder, array: Array) -> Tensor:
    """A table and the last layer often have the same bytes, which are then stored once."""
    array = np.ascontiguousarray(array)
    key = array.dtype.name, array.shape, hashlib.sha256(array.data).digest()
    if build.is_in_body or key not in build.packed:
        stored = Tensor(build, build.graph.constant(array, array.dtype.name), array.dtype.name)
        return stored if build.is_in_body else build.packed.setdefault(key, stored)
    return build.packed[key]
