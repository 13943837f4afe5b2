// RUN: qkit-opt %s --split-input-file --qkit-raise-idioms | FileCheck %s

!x = tensor<?x8xf32>
!one = tensor<?x1xf32>

// CHECK-LABEL: @layer_normalization
// CHECK-NEXT: qkit.normalize %arg0 {axis = 1 : i64, centres, epsilon = 2.500000e-01 : f32}
// CHECK-NEXT: return
func.func @layer_normalization(%x: !x) -> !x {
  %epsilon = qkit.constant dense<0.25> : tensor<f32>
  %mean = qkit.reduce %x {axis = 1, combiner = #qkit.combiner<mean>} : (!x) -> !one
  %d = qkit.sub %x, %mean : (!x, !one) -> !x
  %squares = qkit.mul %d, %d : (!x, !x) -> !x
  %variance = qkit.reduce %squares {axis = 1, combiner = #qkit.combiner<mean>} : (!x) -> !one
  %sum = qkit.add %variance, %epsilon : (!one, tensor<f32>) -> !one
  %deviation = qkit.math %sum {function = #qkit.function<sqrt>} : !one
  %y = qkit.div %d, %deviation : (!x, !one) -> !x
  return %y : !x
}
