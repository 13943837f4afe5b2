// RUN: qkit-opt %s --qkit-raise-idioms | FileCheck %s

!t = tensor<?x4xf32>
!bools = tensor<?x4xui1>

// CHECK-LABEL: @arithmetic_on_a_comparison
// CHECK-DAG: %[[ABOVE:.*]] = qkit.constant dense<1.000000e+00>
// CHECK-DAG: %[[BELOW:.*]] = qkit.constant dense<-1.000000e+00>
// CHECK-NEXT: %[[STEP:.*]] = qkit.step %arg0, %arg1, %[[ABOVE]], %[[BELOW]] :
// CHECK-NEXT: return %[[STEP]]
func.func @arithmetic_on_a_comparison(%x: !t, %limits: tensor<4xf32>) -> !t {
  %two = qkit.constant dense<2> : tensor<i64>
  %one = qkit.constant dense<1.0> : tensor<f32>
  %0 = qkit.compare %x, %limits {predicate = #qkit.predicate<gt>} : (!t, tensor<4xf32>) -> !bools
  %1 = qkit.cast %0 : !bools to tensor<?x4xi64>
  %2 = qkit.integer %1, %two {kind = #qkit.operation<mul>} : (tensor<?x4xi64>, tensor<i64>) -> tensor<?x4xi64>
  %3 = qkit.cast %2 : tensor<?x4xi64> to !t
  %4 = qkit.sub %3, %one : (!t, tensor<f32>) -> !t
  return %4 : !t
}

// NaN fails `x <= 2`, so this is not `x > 2`.
// CHECK-LABEL: @a_negated_upper_limit
// CHECK-DAG: %[[LIMIT:.*]] = qkit.constant dense<-2.000000e+00>
// CHECK-DAG: %[[NEGATED:.*]] = qkit.mul %arg0
// CHECK-NEXT: qkit.step %[[NEGATED]], %[[LIMIT]], %arg2, %arg1 {inclusive}
func.func @a_negated_upper_limit(%x: !t, %a: !t, %b: !t) -> !t {
  %two = qkit.constant dense<2.0> : tensor<f32>
  %false = qkit.constant dense<0> : tensor<ui8> as tensor<ui1>
  %0 = qkit.compare %x, %two {predicate = #qkit.predicate<le>} : (!t, tensor<f32>) -> !bools
  %1 = qkit.compare %0, %false {predicate = #qkit.predicate<eq>} : (!bools, tensor<ui1>) -> !bools
  %2 = qkit.select %1, %a, %b : (!bools, !t, !t) -> !t
  return %2 : !t
}

// CHECK-LABEL: @splats_become_scalars
// CHECK: qkit.step {{.*}} : (tensor<2xf32>, tensor<f32>, tensor<f32>, tensor<2xf32>)
func.func @splats_become_scalars(%x: tensor<2xf32>) -> tensor<2xf32> {
  %ones = qkit.constant dense<1.0> : tensor<2xf32>
  %other = qkit.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %0 = qkit.compare %x, %ones {predicate = #qkit.predicate<gt>} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xui1>
  %1 = qkit.select %0, %ones, %other : (tensor<2xui1>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %1 : tensor<2xf32>
}

!codes = tensor<?x4x!quant.uniform<u8:f32, 0.5>>

// CHECK-LABEL: @a_rounding_stays
// CHECK: qkit.step
// CHECK-NEXT: qkit.quantize
func.func @a_rounding_stays(%x: !t, %y: !t) -> !codes {
  %0 = qkit.compare %x, %y {predicate = #qkit.predicate<gt>} : (!t, !t) -> !bools
  %1 = qkit.cast %0 : !bools to !t
  %2 = qkit.quantize %1 : !t to !codes
  return %2 : !codes
}

// CHECK-LABEL: @equality_is_no_step
// CHECK-NEXT: qkit.compare
// CHECK-NEXT: qkit.select
func.func @equality_is_no_step(%x: !t, %y: !t) -> !t {
  %0 = qkit.compare %x, %y {predicate = #qkit.predicate<eq>} : (!t, !t) -> !bools
  %1 = qkit.select %0, %x, %y : (!bools, !t, !t) -> !t
  return %1 : !t
}

// CHECK-LABEL: @a_constant_is_added_negated
// CHECK-NEXT: %[[MEANS:.*]] = qkit.constant dense<-3.000000e+00>
// CHECK-NEXT: qkit.add %arg0, %[[MEANS]]
// CHECK-NEXT: qkit.sub
func.func @a_constant_is_added_negated(%x: !t, %y: !t) -> !t {
  %means = qkit.constant dense<3.0> : tensor<4xf32>
  %0 = qkit.sub %x, %means : (!t, tensor<4xf32>) -> !t
  %1 = qkit.sub %0, %y : (!t, !t) -> !t
  return %1 : !t
}
