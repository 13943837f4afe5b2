// RUN: qkit-opt %s --qkit-simplify-moves | FileCheck %s

// CHECK-LABEL: @a_channel_shuffle_and_half_of_it
// CHECK-NEXT: %[[ALL:.*]] = qkit.take %arg0 {axis = 1 : i64, indices = array<i64: 0, 3, 1, 4, 2, 5>}
// CHECK-NEXT: %[[HALF:.*]] = qkit.take %arg0 {axis = 1 : i64, indices = array<i64: 4, 2, 5>}
// CHECK-NEXT: return %[[ALL]], %[[HALF]]
func.func @a_channel_shuffle_and_half_of_it(%x: tensor<?x6x?x?xf32>)
    -> (tensor<?x6x?x?xf32>, tensor<?x3x?x?xf32>) {
  %h = qkit.dim %x, 2 : tensor<?x6x?x?xf32>
  %w = qkit.dim %x, 3 : tensor<?x6x?x?xf32>
  %0 = qkit.reshape %x to [0, 2, 3, %h, %w] : (tensor<?x6x?x?xf32>) -> tensor<?x2x3x?x?xf32>
  %1 = qkit.transpose %0 {permutation = array<i64: 0, 2, 1, 3, 4>}
      : (tensor<?x2x3x?x?xf32>) -> tensor<?x3x2x?x?xf32>
  %2 = qkit.reshape %1 to [0, 6, %h, %w] : (tensor<?x3x2x?x?xf32>) -> tensor<?x6x?x?xf32>
  %3 = qkit.slice %2 {axis = 1, start = 3, end = 6} : (tensor<?x6x?x?xf32>) -> tensor<?x3x?x?xf32>
  return %2, %3 : tensor<?x6x?x?xf32>, tensor<?x3x?x?xf32>
}

// CHECK-LABEL: @odd_channels_by_way_of_the_batch
// CHECK-NEXT: qkit.take %arg0 {axis = 1 : i64, indices = array<i64: 1, 3>}
// CHECK-NEXT: return
func.func @odd_channels_by_way_of_the_batch(%x: tensor<?x4x5xf32>) -> tensor<?x2x5xf32> {
  %0 = qkit.reshape %x to [-1, 2, 5] : (tensor<?x4x5xf32>) -> tensor<?x2x5xf32>
  %1 = qkit.transpose %0 {permutation = array<i64: 1, 0, 2>} : (tensor<?x2x5xf32>) -> tensor<2x?x5xf32>
  %2 = qkit.take %1 {axis = 0, indices = array<i64: 1>} : (tensor<2x?x5xf32>) -> tensor<1x?x5xf32>
  %3 = qkit.reshape %2 to [-1, 2, 5] : (tensor<1x?x5xf32>) -> tensor<?x2x5xf32>
  return %3 : tensor<?x2x5xf32>
}

// CHECK-LABEL: @two_axes_that_mix_stay
// CHECK-NEXT: qkit.transpose
// CHECK-NEXT: qkit.reshape
func.func @two_axes_that_mix_stay(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = qkit.transpose %x {permutation = array<i64: 1, 0>} : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %1 = qkit.reshape %0 to [2, 3] : (tensor<3x2xf32>) -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}
