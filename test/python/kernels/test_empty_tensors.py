"""The interpreter on axes of size 0, against NumPy."""

import numpy as np

from support.op_cases import BATCH


def test_interpreter(cases):
    (x, empty), (y, full) = cases.random(np.float32, 2, 0), cases.random(np.float32, 2, 3)
    n, _ = cases.random(np.int64, 2, 0)
    column = np.zeros((BATCH, 2, 1), np.float32)
    for combiner, value in ("sum", 0), ("product", 1), ("mean", np.nan), ("max", -np.inf):
        cases.expect(cases.op("reduce", x, shape=(2, 1), axis=2, combiner=combiner), column + value)
    lowest = np.full(column.shape, np.iinfo(np.int64).min)
    cases.expect(cases.op("reduce", n, shape=(2, 1), axis=2, combiner="max"), lowest)
    cases.expect(cases.softmax(x), empty)
    cases.expect(cases.op("cumsum", x, axis=1), empty)
    cases.expect(cases.concat(x, y, x, axis=2), full)
    cases.expect(cases.op("gather", y, n, shape=(2, 0), axis=2), empty)
    product = cases.op("batch_matmul", x, cases.transpose(x, 0, 2, 1), shape=(2, 2))
    cases.expect(product, empty @ empty.transpose(0, 2, 1))
    cases.check(targets=())
