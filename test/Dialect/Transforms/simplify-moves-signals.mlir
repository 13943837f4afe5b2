// RUN: qkit-opt %s --qkit-simplify-moves | FileCheck %s

// CHECK-LABEL: @reshapes_between_layers_cancel
// CHECK: %[[GAINS:.*]] = qkit.constant {{.*}} : tensor<2x1x1xf32>
// CHECK-NEXT: qkit.max_pool
// CHECK-NEXT: qkit.mul %{{.*}}, %[[GAINS]]
// CHECK-NEXT: qkit.concat {{.*}} {axis = 3 : i64}
// CHECK-NEXT: qkit.max_pool
// CHECK-NEXT: return
func.func @reshapes_between_layers_cancel(%x: tensor<?x2x1x?xf32>) -> tensor<?x2x1x?xf32> {
  %gains = qkit.constant dense<[[1.0], [2.0]]> : tensor<2x1xf32>
  %0 = qkit.max_pool %x {kernel = array<i64: 1, 2>, layout = #qkit.layout<nchw>}
      : (tensor<?x2x1x?xf32>) -> tensor<?x2x1x?xf32>
  %1 = qkit.reshape %0 {shape = array<i64: 0, 2, -1>} : (tensor<?x2x1x?xf32>) -> tensor<?x2x?xf32>
  %2 = qkit.mul %1, %gains : (tensor<?x2x?xf32>, tensor<2x1xf32>) -> tensor<?x2x?xf32>
  %3 = qkit.concat %1, %2 {axis = 2} : (tensor<?x2x?xf32>, tensor<?x2x?xf32>) -> tensor<?x2x?xf32>
  %4 = qkit.reshape %3 {shape = array<i64: 0, 2, 1, -1>} : (tensor<?x2x?xf32>) -> tensor<?x2x1x?xf32>
  %5 = qkit.max_pool %4 {kernel = array<i64: 1, 2>, layout = #qkit.layout<nchw>}
      : (tensor<?x2x1x?xf32>) -> tensor<?x2x1x?xf32>
  return %5 : tensor<?x2x1x?xf32>
}

// CHECK-LABEL: @a_mean_along_a_signal_is_a_pool
// CHECK-NEXT: qkit.max_pool
// CHECK-NEXT: qkit.avg_pool %{{.*}} {layout = #qkit.layout<nchw>}
// CHECK-NEXT: qkit.reshape {{.*}} -> tensor<1x2x1xf32>
func.func @a_mean_along_a_signal_is_a_pool(%x: tensor<1x2x1x9xf32>) -> tensor<1x2x1xf32> {
  %0 = qkit.max_pool %x {kernel = array<i64: 1, 2>, layout = #qkit.layout<nchw>}
      : (tensor<1x2x1x9xf32>) -> tensor<1x2x1x8xf32>
  %1 = qkit.reshape %0 {shape = array<i64: 1, 2, 8>} : (tensor<1x2x1x8xf32>) -> tensor<1x2x8xf32>
  %2 = qkit.reduce %1 {axis = 2, combiner = #qkit.combiner<mean>} : (tensor<1x2x8xf32>) -> tensor<1x2x1xf32>
  return %2 : tensor<1x2x1xf32>
}

// CHECK-LABEL: @features_are_no_signal
// CHECK-NEXT: qkit.reshape
// CHECK-NEXT: qkit.reduce
func.func @features_are_no_signal(%x: tensor<1x2x1x8xf32>) -> tensor<1x2x1xf32> {
  %0 = qkit.reshape %x {shape = array<i64: 1, 2, 8>} : (tensor<1x2x1x8xf32>) -> tensor<1x2x8xf32>
  %1 = qkit.reduce %0 {axis = 2, combiner = #qkit.combiner<mean>} : (tensor<1x2x8xf32>) -> tensor<1x2x1xf32>
  return %1 : tensor<1x2x1xf32>
}
