// RUN: qkit-opt %s --qkit-smooth | FileCheck %s
// RUN: qkit-opt %s --qkit-smooth=rescale=false | FileCheck %s --check-prefix=OFF

// OFF-NOT: qkit.gains

!row = tensor<1x2xf32>
!matrix = tensor<2x2xf32>
!bias = tensor<2xf32>

// CHECK-LABEL: @add
// CHECK: qkit.matmul %arg0, {{.*}}[[GAINS:qkit.gains = array<[^>]*>]]
// CHECK: qkit.matmul %arg1, {{.*}}[[GAINS]]
// CHECK-NEXT: qkit.add {{.*}}[[GAINS]]
// CHECK-NOT: qkit.gains
func.func @add(%x: !row, %y: !row) -> !row {
  %w = qkit.constant dense<1.0> : !matrix
  %b = qkit.constant dense<0.0> : !bias
  %0 = qkit.matmul %x, %w, %b : (!row, !matrix, !bias) -> !row
  %1 = qkit.matmul %y, %w, %b : (!row, !matrix, !bias) -> !row
  %2 = qkit.add %0, %1 {qkit.channels = array<f32: 0.0, 16.0, 0.0, 1.0>} : (!row, !row) -> !row
  %3 = qkit.matmul %2, %w, %b : (!row, !matrix, !bias) -> !row
  return %3 : !row
}

// The channels that come from the model's input keep their scale.
// CHECK-LABEL: @concat
// CHECK: qkit.matmul {{.*}}qkit.gains = array<f32: [[GAINS:[^>]*]]>
// CHECK-NEXT: qkit.concat {{.*}}qkit.gains = array<f32: 1.000000e+00, 1.000000e+00, [[GAINS]]>
// CHECK-NOT: qkit.gains
func.func @concat(%x: !row) -> !row {
  %w = qkit.constant dense<1.0> : !matrix
  %tall = qkit.constant dense<1.0> : tensor<4x2xf32>
  %b = qkit.constant dense<0.0> : !bias
  %0 = qkit.matmul %x, %w, %b : (!row, !matrix, !bias) -> !row
  %1 = qkit.concat %x, %0
      {axis = 1, qkit.channels = array<f32: 0.0, 16.0, 0.0, 1.0, 0.0, 2.0, 0.0, 4.0>}
      : (!row, !row) -> tensor<1x4xf32>
  %2 = qkit.matmul %1, %tall, %b : (tensor<1x4xf32>, tensor<4x2xf32>, !bias) -> !row
  return %2 : !row
}

// CHECK-LABEL: @output_keeps_its_scale
// CHECK-NOT: qkit.gains
func.func @output_keeps_its_scale(%x: !row) -> (!row, !row) {
  %w = qkit.constant dense<1.0> : !matrix
  %b = qkit.constant dense<0.0> : !bias
  %0 = qkit.matmul %x, %w, %b {qkit.channels = array<f32: 0.0, 16.0, 0.0, 1.0>}
      : (!row, !matrix, !bias) -> !row
  %1 = qkit.relu %0 : !row
  %2 = qkit.matmul %0, %w, %b : (!row, !matrix, !bias) -> !row
  return %1, %2 : !row, !row
}
