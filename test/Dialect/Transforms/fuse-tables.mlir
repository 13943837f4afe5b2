// RUN: qkit-opt %s --qkit-fuse-tables | FileCheck %s

// CHECK-LABEL: @both_reduces
// CHECK-NEXT: qkit.sparse_lengths_reduce %arg0, %arg1, %arg2
// CHECK-SAME: {bits = 4 : i64, split = #qkit.split<offsets>, width = 5 : i64}
// CHECK-NEXT: qkit.gather_reduce %arg0, %arg1 {bits = 4 : i64, width = 5 : i64, wraps}
// CHECK-NEXT: return
func.func @both_reduces(%rows: tensor<9x7xui8>, %indices: tensor<4xi64>, %offsets: tensor<2xi64>)
    -> (tensor<2x5xf32>, tensor<5xf32>) {
  %x = qkit.rowwise_dequantize %rows {bits = 4, width = 5} : (tensor<9x7xui8>) -> tensor<9x5xf32>
  %0 = qkit.sparse_lengths_reduce %x, %indices, %offsets {split = #qkit.split<offsets>}
      : (tensor<9x5xf32>, tensor<4xi64>, tensor<2xi64>) -> tensor<2x5xf32>
  %1 = qkit.gather_reduce %x, %indices {wraps} : (tensor<9x5xf32>, tensor<4xi64>) -> tensor<5xf32>
  return %0, %1 : tensor<2x5xf32>, tensor<5xf32>
}

// CHECK-LABEL: @other_users_keep_their_floats
// CHECK-NEXT: %[[FLOATS:.*]] = qkit.rowwise_dequantize %arg0
// CHECK-NEXT: qkit.gather_reduce %arg0, %arg1 {bits = 8 : i64
// CHECK-NEXT: qkit.relu %[[FLOATS]]
func.func @other_users_keep_their_floats(%rows: tensor<9x12xui8>, %bags: tensor<2x3xi32>)
    -> (tensor<2x4xf32>, tensor<9x4xf32>) {
  %x = qkit.rowwise_dequantize %rows {bits = 8} : (tensor<9x12xui8>) -> tensor<9x4xf32>
  %0 = qkit.gather_reduce %x, %bags : (tensor<9x4xf32>, tensor<2x3xi32>) -> tensor<2x4xf32>
  %1 = qkit.relu %x : tensor<9x4xf32>
  return %0, %1 : tensor<2x4xf32>, tensor<9x4xf32>
}
