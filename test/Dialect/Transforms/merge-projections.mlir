// RUN: qkit-opt %s --qkit-merge-projections | FileCheck %s

!x = tensor<2x5x2xf32>
!w = tensor<2x2xf32>
!heads = tensor<2x5x1x2xf32>

// CHECK-LABEL: @keys_and_values_of_one_input
// CHECK: %[[W:.*]] = qkit.constant dense<{{\[\[}}1.0{{.*}}, 2.0{{.*}}, 5.0{{.*}}, 6.0{{.*}}], [3.0{{.*}} : tensor<2x4xf32>
// CHECK: qkit.matmul %arg1, %[[W]]
// CHECK: qkit.reshape {{.*}} -> tensor<2x5x2x2xf32>
// CHECK: qkit.attention %arg0, {{.*}} {heads = array<i64: 0, 1, 0, 1, 1, 1>
func.func @keys_and_values_of_one_input(%q: !heads, %x: !x) -> !heads {
  %bias = qkit.constant dense<0.5> : tensor<2xf32>
  %wk = qkit.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !w
  %wv = qkit.constant dense<[[5.0, 6.0], [7.0, 8.0]]> : !w
  %0 = qkit.matmul %x, %wk, %bias : (!x, !w, tensor<2xf32>) -> !x
  %1 = qkit.matmul %x, %wv, %bias : (!x, !w, tensor<2xf32>) -> !x
  %k = qkit.reshape %0 to [2, 5, 1, 2] : (!x) -> !heads
  %v = qkit.reshape %1 to [2, 5, 1, 2] : (!x) -> !heads
  %y = qkit.attention %q, %k, %v {scale = 0.5 : f32, rounds} : (!heads, !heads, !heads) -> !heads
  return %y : !heads
}
