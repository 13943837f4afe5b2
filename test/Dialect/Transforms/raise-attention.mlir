// RUN: qkit-opt %s --split-input-file --qkit-raise-attention | FileCheck %s

!tokens = tensor<2x5x4x8xf32>
!heads = tensor<2x4x5x8xf32>
!scores = tensor<2x4x5x5xf32>
!f = tensor<f32>

// CHECK-LABEL: @scales_and_biases
// CHECK-SAME: (%[[X:[^:]*]]: {{.*}}, %[[MASK:[^:]*]]: {{.*}}, %[[PLACES:[^:]*]]:
// CHECK-NEXT: qkit.attention %[[X]], %[[X]], %[[X]] biases[%[[MASK]], %[[PLACES]]] {qkit.parts = [{{.*}}], scale = 1.250000e-01 : f32}
// CHECK-NEXT: return
func.func @scales_and_biases(%x: !tokens, %mask: tensor<2x1x1x5xf32>, %places: tensor<4x5x5xf32>) -> !tokens {
  %half = qkit.constant dense<0.5> : !f
  %four = qkit.constant dense<4.0> : !f
  %v = qkit.transpose %x {permutation = array<i64: 0, 2, 1, 3>} : (!tokens) -> !heads
  %k = qkit.transpose %x {permutation = array<i64: 0, 2, 3, 1>} : (!tokens) -> tensor<2x4x8x5xf32>
  %q = qkit.mul %v, %half : (!heads, !f) -> !heads
  %0 = qkit.batch_matmul %q, %k : (!heads, tensor<2x4x8x5xf32>) -> !scores
  %1 = qkit.div %0, %four : (!scores, !f) -> !scores
  %bias = qkit.add %mask, %places : (tensor<2x1x1x5xf32>, tensor<4x5x5xf32>) -> !scores
  %2 = qkit.add %bias, %1 : (!scores, !scores) -> !scores
  %3 = qkit.softmax %2 {axis = 3} : (!scores) -> !scores
  %4 = qkit.batch_matmul %3, %v : (!scores, !heads) -> !heads
  %y = qkit.transpose %4 {permutation = array<i64: 0, 2, 1, 3>} : (!heads) -> !tokens
  return %y : !tokens
}

// -----

!heads = tensor<2x4x5x8xf32>
!scores = tensor<2x4x5x5xf32>
!flags = tensor<2x4x5x5xui1>
!f = tensor<f32>

// CHECK-LABEL: @grouped_heads_and_a_spread_mask
// CHECK: %[[BIAS:.*]] = qkit.select {{.*}} -> tensor<2x1x1x5xf32>
// CHECK: qkit.attention {{.*}} biases[%[[BIAS]]] {{.*}} scale = 1.000000e+00 : f32, zeroes_nans}
// CHECK-SAME: (tensor<2x5x4x8xf32>, tensor<2x5x2x8xf32>, tensor<2x5x2x8xf32>,
func.func @grouped_heads_and_a_spread_mask(%q: !heads, %groups: tensor<2x2x1x5x8xf32>,
                                           %keep: tensor<2x1x1x5xui1>) -> !heads {
  %zero = qkit.constant dense<0.0> : !f
  %lowest = qkit.constant dense<0xFF800000> : !f
  %repeated = qkit.broadcast %groups to [2, 2, 2, 5, 8] : (tensor<2x2x1x5x8xf32>) -> tensor<2x2x2x5x8xf32>
  %v = qkit.reshape %repeated to [2, 4, 5, 8] : (tensor<2x2x2x5x8xf32>) -> !heads
  %k = qkit.transpose %v {permutation = array<i64: 0, 1, 3, 2>} : (!heads) -> tensor<2x4x8x5xf32>
  %0 = qkit.batch_matmul %q, %k : (!heads, tensor<2x4x8x5xf32>) -> !scores
  %spread = qkit.broadcast %keep to [2, 4, 5, 5] : (tensor<2x1x1x5xui1>) -> !flags
  %1 = qkit.select %spread, %0, %lowest : (!flags, !scores, !f) -> !scores
  %2 = qkit.softmax %1 {axis = 3} : (!scores) -> !scores
  %nan = qkit.compare %2, %2 {predicate = #qkit.predicate<ne>} : (!scores, !scores) -> !flags
  %3 = qkit.select %nan, %zero, %2 : (!flags, !f, !scores) -> !scores
  %y = qkit.batch_matmul %3, %v : (!scores, !heads) -> !heads
  return %y : !heads
}

// -----

!heads = tensor<6x4x5x5xf32>
!windows = tensor<2x3x4x5x5xf32>

// CHECK-LABEL: @a_mask_for_each_window
// CHECK: qkit.broadcast {{.*}} to [2, 3, 1, 5, 5]
// CHECK: qkit.attention {{.*}}, tensor<6x1x5x5xf32>) ->
func.func @a_mask_for_each_window(%x: !heads, %mask: tensor<3x1x5x5xf32>) -> !heads {
  %0 = qkit.batch_matmul %x, %x : (!heads, !heads) -> !heads
  %1 = qkit.reshape %0 to [2, 3, 4, 5, 5] : (!heads) -> !windows
  %2 = qkit.add %1, %mask : (!windows, tensor<3x1x5x5xf32>) -> !windows
  %3 = qkit.reshape %2 to [6, 4, 5, 5] : (!windows) -> !heads
  %4 = qkit.softmax %3 {axis = 3} : (!heads) -> !heads
  %y = qkit.batch_matmul %4, %x : (!heads, !heads) -> !heads
  return %y : !heads
}

// -----

!x = tensor<2x5x5xf32>

// CHECK-LABEL: @probabilities_that_are_returned
// CHECK-NOT: qkit.attention
func.func @probabilities_that_are_returned(%x: !x) -> (!x, !x) {
  %0 = qkit.batch_matmul %x, %x : (!x, !x) -> !x
  %1 = qkit.softmax %0 {axis = 2} : (!x) -> !x
  %y = qkit.batch_matmul %1, %x : (!x, !x) -> !x
  return %y, %1 : !x, !x
}

// -----

!x = tensor<2x5x5xf32>

// CHECK-LABEL: @a_scale_after_a_bias
// CHECK-NOT: qkit.attention
func.func @a_scale_after_a_bias(%x: !x) -> !x {
  %half = qkit.constant dense<0.5> : tensor<f32>
  %0 = qkit.batch_matmul %x, %x : (!x, !x) -> !x
  %1 = qkit.add %0, %x : (!x, !x) -> !x
  %2 = qkit.mul %1, %half : (!x, tensor<f32>) -> !x
  %3 = qkit.softmax %2 {axis = 2} : (!x) -> !x
  %y = qkit.batch_matmul %3, %x : (!x, !x) -> !x
  return %y : !x
}

// -----

!x = tensor<2x1x5x5xf32>

// CHECK-LABEL: @a_mask_after_a_bias
// CHECK: %[[BIAS:.*]] = qkit.select %arg2, %{{.*}}, %arg1
// CHECK: qkit.attention {{.*}} biases[%[[BIAS]]]
func.func @a_mask_after_a_bias(%x: !x, %bias: !x, %hide: tensor<5xui1>) -> !x {
  %low = qkit.constant dense<-1.0e9> : tensor<f32>
  %0 = qkit.batch_matmul %x, %x : (!x, !x) -> !x
  %1 = qkit.add %0, %bias : (!x, !x) -> !x
  %2 = qkit.select %hide, %low, %1 : (tensor<5xui1>, tensor<f32>, !x) -> !x
  %3 = qkit.softmax %2 {axis = 3} : (!x) -> !x
  %y = qkit.batch_matmul %3, %x : (!x, !x) -> !x
  return %y : !x
}
