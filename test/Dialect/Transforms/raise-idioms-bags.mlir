// RUN: qkit-opt %s --qkit-raise-idioms | FileCheck %s

// CHECK-LABEL: @a_weighted_sum
// CHECK: %[[WEIGHTS:.*]] = qkit.reshape %arg2 {{.*}} -> tensor<?x?xf32>
// CHECK-NEXT: qkit.gather_reduce %arg0, %arg1, %[[WEIGHTS]] {{.*}} -> tensor<?x4xf32>
// CHECK-NEXT: qkit.reshape {{.*}} -> tensor<?x1x4xf32>
func.func @a_weighted_sum(%table: tensor<9x4xf32>, %i: tensor<?x?xi64>, %w: tensor<?x?x1xf32>)
    -> tensor<?x1x4xf32> {
  %0 = qkit.reshape %i {shape = array<i64: 0, 0, 1>} : (tensor<?x?xi64>) -> tensor<?x?x1xi64>
  %1 = qkit.gather_reduce %table, %0 : (tensor<9x4xf32>, tensor<?x?x1xi64>) -> tensor<?x?x4xf32>
  %2 = qkit.mul %w, %1 : (tensor<?x?x1xf32>, tensor<?x?x4xf32>) -> tensor<?x?x4xf32>
  %3 = qkit.reduce %2 {axis = 1, combiner = #qkit.combiner<sum>} : (tensor<?x?x4xf32>) -> tensor<?x1x4xf32>
  return %3 : tensor<?x1x4xf32>
}

// CHECK-LABEL: @a_weighted_mean_along_the_first_axis
// CHECK: %[[FACTOR:.*]] = qkit.constant dense<5.000000e-01>
// CHECK-COUNT-2: qkit.transpose {{.*}} {permutation = array<i64: 1, 0>}
// CHECK-NEXT: %[[SUMS:.*]] = qkit.gather_reduce {{.*}} -> tensor<3x4xf32>
// CHECK-NEXT: qkit.mul %[[SUMS]], %[[FACTOR]]
func.func @a_weighted_mean_along_the_first_axis(%table: tensor<9x4xf32>, %i: tensor<2x3x1xi64>,
    %w: tensor<2x3x1xf32>) -> tensor<1x3x4xf32> {
  %0 = qkit.gather_reduce %table, %i : (tensor<9x4xf32>, tensor<2x3x1xi64>) -> tensor<2x3x4xf32>
  %1 = qkit.mul %0, %w : (tensor<2x3x4xf32>, tensor<2x3x1xf32>) -> tensor<2x3x4xf32>
  %2 = qkit.reduce %1 {axis = 0, combiner = #qkit.combiner<mean>} : (tensor<2x3x4xf32>) -> tensor<1x3x4xf32>
  return %2 : tensor<1x3x4xf32>
}

// CHECK-LABEL: @a_pool_along_a_sequence
// CHECK: qkit.gather_reduce {{.*}}#qkit.pooling<mean>{{.*}} -> tensor<2x4xf32>
// CHECK-NOT: qkit.avg_pool
func.func @a_pool_along_a_sequence(%table: tensor<9x4xf32>, %i: tensor<2x3x1xi64>) -> tensor<2x1x1x4xf32> {
  %0 = qkit.gather_reduce %table, %i : (tensor<9x4xf32>, tensor<2x3x1xi64>) -> tensor<2x3x4xf32>
  %1 = qkit.reshape %0 {shape = array<i64: 2, 3, 1, 4>} : (tensor<2x3x4xf32>) -> tensor<2x3x1x4xf32>
  %2 = qkit.avg_pool %1 : (tensor<2x3x1x4xf32>) -> tensor<2x1x1x4xf32>
  return %2 : tensor<2x1x1x4xf32>
}

// CHECK-LABEL: @other_reductions_stay
// CHECK-COUNT-2: qkit.reduce
func.func @other_reductions_stay(%table: tensor<9x4xf32>, %i: tensor<2x1xi64>)
    -> (tensor<2x1xf32>, tensor<1x4xf32>) {
  %0 = qkit.gather_reduce %table, %i : (tensor<9x4xf32>, tensor<2x1xi64>) -> tensor<2x4xf32>
  %1 = qkit.reduce %0 {axis = 1, combiner = #qkit.combiner<sum>} : (tensor<2x4xf32>) -> tensor<2x1xf32>
  %2 = qkit.reduce %0 {axis = 0, combiner = #qkit.combiner<max>} : (tensor<2x4xf32>) -> tensor<1x4xf32>
  return %1, %2 : tensor<2x1xf32>, tensor<1x4xf32>
}
