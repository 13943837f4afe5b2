// RUN: qkit-opt %s --qkit-remove-estimators | FileCheck %s

!t = tensor<?x4xf32>

// CHECK-LABEL: @of_a_sign
// CHECK: %[[SIGN:.*]] = qkit.sign
// CHECK: return %[[SIGN]]
func.func @of_a_sign(%x: !t) -> !t {
  %0 = qkit.sign %x : (!t) -> !t
  %1 = qkit.sub %0, %x : (!t, !t) -> !t
  %2 = qkit.add %x, %1 : (!t, !t) -> !t
  return %2 : !t
}

// CHECK-LABEL: @of_a_comparison_with_a_clipped_surrogate
// CHECK: %[[BITS:.*]] = qkit.cast
// CHECK: return %[[BITS]]
func.func @of_a_comparison_with_a_clipped_surrogate(%x: !t, %limit: tensor<f32>) -> !t {
  %0 = qkit.compare %x, %limit {predicate = #qkit.predicate<gt>} : (!t, tensor<f32>) -> tensor<?x4xui1>
  %1 = qkit.cast %0 : tensor<?x4xui1> to !t
  %clipped = qkit.clip %x {min = -1.0 : f32, max = 1.0 : f32} : !t
  %2 = qkit.sub %1, %clipped : (!t, !t) -> !t
  %3 = qkit.add %2, %clipped : (!t, !t) -> !t
  return %3 : !t
}

// CHECK-LABEL: @of_weights
// CHECK: %[[SIGN:.*]] = qkit.sign
// CHECK: return %[[SIGN]]
func.func @of_weights() -> tensor<2xf32> {
  %w = qkit.constant dense<[0.1, -0.3]> : tensor<2xf32>
  %copy = qkit.constant dense<[0.1, -0.3]> : tensor<2xf32>
  %0 = qkit.sign %w : (tensor<2xf32>) -> tensor<2xf32>
  %1 = qkit.sub %0, %copy : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %2 = qkit.add %1, %w : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %2 : tensor<2xf32>
}

// CHECK-LABEL: @the_sign_of_another_tensor_stays
// CHECK: %[[SUM:.*]] = qkit.add
// CHECK: return %[[SUM]]
func.func @the_sign_of_another_tensor_stays(%x: !t, %other: !t) -> !t {
  %0 = qkit.sign %other : (!t) -> !t
  %1 = qkit.sub %0, %x : (!t, !t) -> !t
  %2 = qkit.add %x, %1 : (!t, !t) -> !t
  return %2 : !t
}
