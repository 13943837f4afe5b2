"""The ONNX forms of sizes that are known only at run time, against NumPy."""

import numpy as np

from support.checks import assert_same, run_onnxruntime
from support.exports import export
from support.graphs import floats

MODEL = """
!matrix = tensor<?x?xf32>
!list = tensor<?xi64>
func.func @main(%x: !matrix {qkit.name = "x"})
    -> (tensor<6xi64>, !list, !matrix, !matrix, !matrix, !matrix, tensor<?x?x?xf32>) {
  %t = qkit.transpose %x {permutation = array<i64: 1, 0>} : (!matrix) -> !matrix
  %rows = qkit.dim %t, 1 : !matrix
  %columns = qkit.dim %t, 0 : !matrix
  %short = qkit.size add [%columns, -4]
  %third = qkit.size div [%short, 3]
  %half = qkit.size div [%columns, 2]
  %least = qkit.size min [%rows, %columns, 3]
  %twice = qkit.size mul [%rows, 2]
  %most = qkit.size max [%twice, %columns]
  %sizes = qkit.from_sizes [%third, 7, 8, %least, %most, %half] : tensor<6xi64>
  %iota = qkit.iota %columns : !list
  %swapped = qkit.reshape %x to [%columns, %rows] : (!matrix) -> !matrix
  %copied = qkit.reshape %t to [0, %rows] : (!matrix) -> !matrix
  %sliced = qkit.slice %t from %half to %columns {axis = 0} : (!matrix) -> !matrix
  %padded = qkit.pad %t by [%half, 1] {axis = 1} : (!matrix) -> !matrix
  %repeated = qkit.broadcast %t to [%least, 1, 1] : (!matrix) -> tensor<?x?x?xf32>
  return %sizes, %iota, %swapped, %copied, %sliced, %padded, %repeated
      : tensor<6xi64>, !list, !matrix, !matrix, !matrix, !matrix, tensor<?x?x?xf32>
}"""


def test_sizes(rng, tmp_path, load_mlir):
    path = export(load_mlir(MODEL), tmp_path)
    for rows, columns in (2, 9), (5, 2), (3, 0):
        x, half, least = floats(rng, rows, columns), columns // 2, min(rows, columns, 3)
        expected = [
            np.array([(columns - 4) // 3, 7, 8, least, max(2 * rows, columns), half]),
            np.arange(columns),
            x.reshape(columns, rows),
            x.T,
            x.T[half:],
            np.pad(x.T, [(0, 0), (half, 1)]),
            np.broadcast_to(x.T, (least, columns, rows)),
        ]
        for actual, wanted in zip(run_onnxruntime(path, {"x": x}), expected, strict=True):
            assert_same(actual, wanted)
