// RUN: qkit-opt %s --qkit-specialize-shapes=shapes=6x4x4x2 | FileCheck %s --check-prefix=OWN
// RUN: qkit-opt %s '--qkit-specialize-shapes=shapes=6x4x4x2 fix-lengths' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,FREE
// RUN: qkit-opt %s '--qkit-specialize-shapes=shapes=6x4x4x2 fix-batch' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,FIXED

// CHECK-LABEL: @batch_stays_free
// FREE-SAME: (%arg0: tensor<?x4x4x2xf32>) -> tensor<?x8xf32>
// FIXED-SAME: (%arg0: tensor<6x4x4x2xf32>) -> tensor<6x8xf32>
func.func @batch_stays_free(%x: tensor<?x?x?x2xf32>) -> tensor<?x?xf32> {
  %0 = qkit.max_pool %x
      {auto_pad = #qkit.auto_pad<same_upper>, kernel = array<i64: 3, 3>, strides = array<i64: 2, 2>}
      : (tensor<?x?x?x2xf32>) -> tensor<?x?x?x2xf32>
  %1 = qkit.reshape %0 {shape = array<i64: 0, -1>} : (tensor<?x?x?x2xf32>) -> tensor<?x?xf32>
  return %1 : tensor<?x?xf32>
}

// Each of the rest mixes or splits samples. So it has no batch that could stay free by itself.

// CHECK-LABEL: @softmax_over_samples(%arg0: tensor<6x4x4x2xf32>)
// OWN: @softmax_over_samples(%arg0: tensor<?x4x4x2xf32> {qkit.extent = #qkit.extent<own>})
func.func @softmax_over_samples(%x: tensor<?x4x4x2xf32>) -> tensor<?x4x4x2xf32> {
  %0 = qkit.softmax %x {axis = 0} : (tensor<?x4x4x2xf32>) -> tensor<?x4x4x2xf32>
  return %0 : tensor<?x4x4x2xf32>
}

// CHECK-LABEL: @concat_of_samples(%arg0: tensor<6x4x4x2xf32>) -> tensor<12x4x4x2xf32>
// OWN: @concat_of_samples(%arg0: tensor<?x4x4x2xf32> {qkit.extent = #qkit.extent<own>})
func.func @concat_of_samples(%x: tensor<?x4x4x2xf32>) -> tensor<?x4x4x2xf32> {
  %0 = qkit.concat %x, %x {axis = 0}
      : (tensor<?x4x4x2xf32>, tensor<?x4x4x2xf32>) -> tensor<?x4x4x2xf32>
  return %0 : tensor<?x4x4x2xf32>
}

// CHECK-LABEL: @reshape_splits_samples(%arg0: tensor<6x4x4x2xf32>) -> tensor<96x2xf32>
// OWN: @reshape_splits_samples(%arg0: tensor<?x4x4x2xf32>)
func.func @reshape_splits_samples(%x: tensor<?x4x4x2xf32>) -> tensor<?x2xf32> {
  %0 = qkit.reshape %x {shape = array<i64: -1, 2>} : (tensor<?x4x4x2xf32>) -> tensor<?x2xf32>
  return %0 : tensor<?x2xf32>
}

// CHECK-LABEL: @transpose_moves_batch(%arg0: tensor<6x4x4x2xf32>) -> tensor<4x6x4x2xf32>
// OWN: @transpose_moves_batch(%arg0: tensor<?x4x4x2xf32> {qkit.extent = #qkit.extent<own>})
func.func @transpose_moves_batch(%x: tensor<?x4x4x2xf32>) -> tensor<4x?x4x2xf32> {
  %0 = qkit.transpose %x {permutation = array<i64: 1, 0, 2, 3>}
      : (tensor<?x4x4x2xf32>) -> tensor<4x?x4x2xf32>
  return %0 : tensor<4x?x4x2xf32>
}

// CHECK-LABEL: @samples_are_a_table(%arg0: tensor<6x4x4x2xf32>)
// OWN: @samples_are_a_table(%arg0: tensor<?x4x4x2xf32> {qkit.extent = #qkit.extent<own>})
func.func @samples_are_a_table(%x: tensor<?x4x4x2xf32>) -> tensor<32xf32> {
  %indices = qkit.constant dense<[0, 5]> : tensor<2xi32>
  %0 = qkit.reshape %x {shape = array<i64: 0, -1>} : (tensor<?x4x4x2xf32>) -> tensor<?x32xf32>
  %1 = qkit.gather_reduce %0, %indices : (tensor<?x32xf32>, tensor<2xi32>) -> tensor<32xf32>
  return %1 : tensor<32xf32>
}
