// RUN: qkit-opt %s --qkit-smooth | FileCheck %s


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

// The skip path reads the normalized values themselves.
// CHECK-LABEL: @end_of_a_normalization
// CHECK: %[[NORMAL:.*]] = qkit.div
// CHECK-NOT: qkit.gains
// CHECK: %[[LEVEL:.*]] = qkit.mul %[[NORMAL]], {{.*}}qkit.gains
// CHECK: %[[SUMS:.*]] = qkit.matmul %[[LEVEL]],
// CHECK: qkit.add %[[SUMS]], %[[NORMAL]]
func.func @end_of_a_normalization(%x: !row, %y: !row) -> !row {
  %w = qkit.constant dense<1.0> : !matrix
  %b = qkit.constant dense<0.0> : !bias
  %0 = qkit.div %x, %y {qkit.channels = array<f32: -16.0, 16.0, -1.0, 1.0>} : (!row, !row) -> !row
  %1 = qkit.matmul %0, %w, %b : (!row, !matrix, !bias) -> !row
  %2 = qkit.add %1, %0 : (!row, !row) -> !row
  return %2 : !row
}

// The second channel grows, though it dips as far below 0 as the first.
// CHECK-LABEL: @end_of_a_gated_activation
// CHECK: qkit.mul %arg0, {{.*}}qkit.gains = array<f32: 1.000000e+00, 2.500000e-01>
// CHECK-NOT: qkit.mul
func.func @end_of_a_gated_activation(%x: !row) -> !row {
  %w = qkit.constant dense<1.0> : !matrix
  %b = qkit.constant dense<0.0> : !bias
  %half = qkit.constant dense<0.5> : tensor<f32>
  %0 = qkit.mul %x, %half {qkit.channels = array<f32: -0.125, 16.0, -0.125, 1.0>}
      : (!row, tensor<f32>) -> !row
  %1 = qkit.matmul %0, %w, %b : (!row, !matrix, !bias) -> !row
  return %1 : !row
}

#steady = #qkit.distribution<average = <0.0, 16.0>, mean = 1.0, deviation = 1.0, values = [1.0],
                             counts = [8192], runners_up = [15.0, 7.5, 0.9]>
#erratic = #qkit.distribution<average = <0.0, 16.0>, mean = 1.0, deviation = 1.0, values = [1.0],
                              counts = [8192], runners_up = [15.0, 0.5, 0.9]>

// If one sample took the second channel 16 times as far as all others, the third may follow.
// CHECK-LABEL: @overshoot
// CHECK: qkit.mul %arg0, {{.*}}qkit.gains = array<f32: 1.000000e+00, 0.7{{[0-9]*}}, 0.2{{[0-9]*}}>
// CHECK: qkit.mul %arg0, {{.*}}qkit.gains = array<f32: 1.000000e+00, 1.000000e+00, 0.{{[6-9][0-9]*}}>
func.func @overshoot(%x: tensor<1x3xf32>) -> (!row, !row) {
  %w = qkit.constant dense<1.0> : tensor<3x2xf32>
  %b = qkit.constant dense<0.0> : !bias
  %one = qkit.constant dense<1.0> : tensor<f32>
  %0 = qkit.mul %x, %one {qkit.channels = array<f32: 0.0, 16.0, 0.0, 8.0, 0.0, 1.0>,
                          qkit.distribution = #steady}
      : (tensor<1x3xf32>, tensor<f32>) -> tensor<1x3xf32>
  %1 = qkit.matmul %0, %w, %b : (tensor<1x3xf32>, tensor<3x2xf32>, !bias) -> !row
  %2 = qkit.mul %x, %one {qkit.channels = array<f32: 0.0, 16.0, 0.0, 8.0, 0.0, 1.0>,
                          qkit.distribution = #erratic}
      : (tensor<1x3xf32>, tensor<f32>) -> tensor<1x3xf32>
  %3 = qkit.matmul %2, %w, %b : (tensor<1x3xf32>, tensor<3x2xf32>, !bias) -> !row
  return %1, %3 : !row, !row
}
