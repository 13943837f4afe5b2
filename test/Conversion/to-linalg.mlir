// RUN: qkit-opt %s --convert-qkit-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

!x = tensor<?x8x!quant.uniform<i8:f32, 0.5>>
!w = tensor<8x4x!quant.uniform<i8:f32, 0.25>>

// CHECK-LABEL: @a_sum_of_integers_is_a_reduction(%arg0: tensor<?x8xi8>) -> tensor<?x4xf32> {
// CHECK: linalg.generic {{.*}}["parallel", "parallel", "reduction"]} ins(%arg0,
// CHECK-SAME: outs(%{{.*}} : tensor<?x4xi32>)
func.func @a_sum_of_integers_is_a_reduction(%x: !x {qkit.name = "x"}) -> tensor<?x4xf32> {
  %w = qkit.constant dense<3> : tensor<8x4xi8> as !w
  %b = qkit.constant dense<1> : tensor<4xi32>
  %y = qkit.matmul %x, %w, %b : (!x, !w, tensor<4xi32>) -> tensor<?x4xf32>
  return %y : tensor<?x4xf32>
}

// -----

// CHECK-LABEL: @a_sum_of_floats_keeps_its_order
// CHECK-NOT: "reduction"
// CHECK: scf.for
// CHECK: math.fma
func.func @a_sum_of_floats_keeps_its_order(%x: tensor<2x8xf32>) -> tensor<2x4xf32> {
  %w = qkit.constant dense<3.0> : tensor<8x4xf32>
  %b = qkit.constant dense<1.0> : tensor<4xf32>
  %y = qkit.matmul %x, %w, %b : (tensor<2x8xf32>, tensor<8x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// -----

// CHECK-LABEL: @a_run_checks_sizes_and_indices
// CHECK: cf.assert {{.*}}"the sizes of the inputs do not suit the model"
// CHECK: cf.assert {{.*}}"an index is out of range"
func.func @a_run_checks_sizes_and_indices(%x: tensor<?xf32>, %z: tensor<?xf32>, %at: tensor<3xi64>) -> tensor<3xf32> {
  %0 = qkit.add %x, %z : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  %y = qkit.gather %0, %at {axis = 0} : (tensor<?xf32>, tensor<3xi64>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}

// -----

func.func @a_resize_of_a_free_axis(%x: tensor<?xf32>) -> tensor<6xf32> {
  // expected-error @below {{needs static sizes; run qkit-specialize-shapes with fix-lengths first}}
  %y = qkit.resize %x {axis = 0, size = 6, filter = #qkit.filter<linear>} : (tensor<?xf32>) -> tensor<6xf32>
  return %y : tensor<6xf32>
}
