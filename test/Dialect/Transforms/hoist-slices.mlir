// RUN: qkit-opt %s --qkit-hoist-slices | FileCheck %s

!all = tensor<2x5x2x4xf32>

// CHECK-LABEL: @the_first_query_meets_all_keys
// CHECK: %[[FIRST:.*]] = qkit.take %arg0
// CHECK: qkit.attention %[[FIRST]], %arg0, %arg0
// CHECK: qkit.normalize {{.*}} -> tensor<2x1x2x4xf32>
// CHECK-NEXT: return
func.func @the_first_query_meets_all_keys(%x: !all) -> tensor<2x1x2x4xf32> {
  %0 = qkit.attention %x, %x, %x {scale = 0.5 : f32, rounds} : (!all, !all, !all) -> !all
  %1 = qkit.normalize %0 {axis = 3, epsilon = 0.5 : f32} : (!all) -> !all
  %y = qkit.take %1 {axis = 1, indices = array<i64: 0>} : (!all) -> tensor<2x1x2x4xf32>
  return %y : tensor<2x1x2x4xf32>
}

// CHECK-LABEL: @an_op_across_the_tokens_stops_it
// CHECK: qkit.softmax
// CHECK-NEXT: qkit.take
func.func @an_op_across_the_tokens_stops_it(%x: !all) -> tensor<2x1x2x4xf32> {
  %0 = qkit.attention %x, %x, %x {scale = 0.5 : f32, rounds} : (!all, !all, !all) -> !all
  %1 = qkit.softmax %0 {axis = 1} : (!all) -> !all
  %y = qkit.take %1 {axis = 1, indices = array<i64: 0>} : (!all) -> tensor<2x1x2x4xf32>
  return %y : tensor<2x1x2x4xf32>
}

!tokens = tensor<2x5x8xf32>
!picked = tensor<2x3x8xf32>

// CHECK-LABEL: @only_the_gathered_tokens_are_normalized
// CHECK: qkit.attention
// CHECK: %[[SOME:.*]] = qkit.gather
// CHECK-NEXT: qkit.normalize %[[SOME]] {{.*}} -> tensor<2x3x8xf32>
// CHECK-NEXT: return
func.func @only_the_gathered_tokens_are_normalized(%x: !all, %at: tensor<2x3x1xi64>) -> !picked {
  %0 = qkit.attention %x, %x, %x {scale = 0.5 : f32, rounds} : (!all, !all, !all) -> !all
  %1 = qkit.reshape %0 to [2, 5, 8] : (!all) -> !tokens
  %2 = qkit.normalize %1 {axis = 2, epsilon = 0.5 : f32} : (!tokens) -> !tokens
  %y = qkit.gather %2, %at {axis = 1} : (!tokens, tensor<2x3x1xi64>) -> !picked
  return %y : !picked
}
