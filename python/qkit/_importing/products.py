"""Matrix products, with the shapes of NumPy's `matmul`."""

from typing import Any

import numpy as np

from qkit._importing import idioms
from qkit._importing.builder import Builder
from qkit._importing.operands import Tensor, dtype_of


def multiply(
    build: Builder, a: Tensor, b: Tensor, bias: Tensor | None = None, **result: Any
) -> Tensor:
    """Takes floats or codes. Only a constant matrix can have a bias. `result` gives its type."""
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError(f"it cannot multiply {list(a.shape)} by {list(b.shape)}")
    if b.ndim == 1:
        column = multiply(build, a, build.reshape(b, [*b.shape, 1]), bias, **result)
        return build.reshape(column, column.shape[:-1])
    if a.ndim == 1:
        row = multiply(build, build.reshape(a, [1, *a.shape]), b, bias, **result)
        return build.reshape(row, [*row.shape[:-2], row.shape[-1]])

    columns = b.shape[-1]
    if b.is_constant and b.ndim == 2 and isinstance(columns, int):
        zeros = np.zeros(columns, np.float32 if dtype_of(b) == "float32" else np.int32)
        return build.op("matmul", a, b, bias or build.constant(zeros), **result)
    rank = max(a.ndim, b.ndim)
    return build.op("batch_matmul", *(idioms.with_rank(build, x, rank) for x in (a, b)), **result)


def swapped(build: Builder, matrices: Tensor) -> Tensor:
    *leading, rows, columns = range(matrices.ndim)
    return build.op("transpose", matrices, permutation=[*leading, columns, rows])
