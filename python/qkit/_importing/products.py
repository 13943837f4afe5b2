"""Matrix products, with the shapes of NumPy's `matmul`."""

from typing import Any

import numpy as np

from qkit._importing.tensor import Tensor


def multiply(a: Tensor, b: Tensor, bias: Tensor | None = None, **result: Any) -> Tensor:
    """Takes floats or codes. Only a constant matrix can have a bias. `result` gives its type."""
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError(f"it cannot multiply {list(a.shape)} by {list(b.shape)}")
    if b.ndim == 1:
        column = multiply(a, b.reshape([*b.shape, 1]), bias, **result)
        return column.reshape(column.shape[:-1])
    if a.ndim == 1:
        row = multiply(a.reshape([1, *a.shape]), b, bias, **result)
        return row.reshape([*row.shape[:-2], row.shape[-1]])

    columns = b.shape[-1]
    if b.is_constant and b.ndim == 2 and isinstance(columns, int):
        # The quantizer needs the channels in the type.
        if not isinstance(a.shape[-1], int) and a.build.graph.require(a.shape[-1], b.shape[0]):
            a = a.op("reshape", sizes=[*a.shape[:-1], b.shape[0]])
        zeros = np.zeros(columns, np.float32 if b.dtype == "float32" else np.int32)
        return a.op("matmul", b, bias or zeros, **result)
    rank = max(a.ndim, b.ndim)
    a, b = (x.reshape([*[1] * (rank - x.ndim), *x.shape]) for x in (a, b))
    return a.op("batch_matmul", b, **result)


def swapped(matrices: Tensor) -> Tensor:
    *leading, rows, columns = range(matrices.ndim)
    return matrices.transpose([*leading, columns, rows])
