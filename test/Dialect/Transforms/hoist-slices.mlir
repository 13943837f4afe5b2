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
