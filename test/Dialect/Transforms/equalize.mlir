// RUN: qkit-opt %s --qkit-equalize | FileCheck %s
// RUN: qkit-opt %s --qkit-equalize=threshold=0 | FileCheck %s --check-prefix=LEVEL

!row = tensor<1x2xf32>
!matrix = tensor<2x2xf32>
!bias = tensor<2xf32>

// The channels are written with [16, 1] and read with [1, 4], so their gains are [4, 0.5].
// CHECK-LABEL: @pair
// CHECK-NEXT: dense<{{..}}4.000000e+00, 2.000000e+00], [2.500000e-01, -2.000000e+00]]>
// CHECK-NEXT: dense<2.000000e+00>
// CHECK-NEXT: qkit.matmul {{.*}} {qkit.gains = array<f32: 4.000000e+00, 5.000000e-01>}
// CHECK-NEXT: qkit.relu %{{[0-9]+}}
// CHECK-SAME: {qkit.channels = array<f32: 0.000000e+00, 8.000000e+00, 0.000000e+00, 6.000000e+00>,
// CHECK-SAME: qkit.gains = {{[^>]*}}>, qkit.observed = #qkit.range<0.0, 8.0>}
// CHECK-NEXT: dense<{{..}}4.000000e+00, 0.000000e+00], [1.000000e+00, 2.000000e+00]]>
// CHECK-NEXT: dense<[8.000000e+00, 1.000000e+00]>
// CHECK-NEXT: qkit.matmul %{{[0-9]+}}, %{{[0-9]+}}, %{{[0-9]+}} :
func.func @pair(%x: !row) -> !row {
  %first = qkit.constant dense<[[16.0, 1.0], [1.0, -1.0]]> : !matrix
  %second = qkit.constant dense<[[1.0, 0.0], [2.0, 4.0]]> : !matrix
  %b = qkit.constant dense<[8.0, 1.0]> : !bias
  %0 = qkit.matmul %x, %first, %b : (!row, !matrix, !bias) -> !row
  %1 = qkit.relu %0 {
      qkit.channels = array<f32: 0.0, 32.0, 0.0, 3.0>,
      qkit.distribution = #qkit.distribution<average = <0.0, 32.0>, mean = 16.0 : f32,
          deviation = 16.0 : f32, values = [0.0, 32.0], counts = [1, 1]>} : !row
  %2 = qkit.matmul %1, %second, %b : (!row, !matrix, !bias) -> !row
  return %2 : !row
}

// One round levels the last pair and then the first. More lead to the geometric mean.
// CHECK-LABEL: @chain
// CHECK-COUNT-2: dense<3.200000e+01> : tensor<2x2xf32>
// CHECK: dense<4.000000e+00> : tensor<2x2xf32>
// LEVEL-LABEL: @chain
// LEVEL-COUNT-3: dense<{{1\.6000.*e\+01|16\.000.*|15\.999.*}}> : tensor<2x2xf32>
func.func @chain(%x: !row) -> !row {
  %first = qkit.constant dense<256.0> : !matrix
  %second = qkit.constant dense<1.0> : !matrix
  %third = qkit.constant dense<16.0> : !matrix
  %b = qkit.constant dense<0.0> : !bias
  %0 = qkit.matmul %x, %first, %b : (!row, !matrix, !bias) -> !row
  %1 = qkit.matmul %0, %second, %b : (!row, !matrix, !bias) -> !row
  %2 = qkit.matmul %1, %third, %b : (!row, !matrix, !bias) -> !row
  return %2 : !row
}

// CHECK-LABEL: @relu6
// CHECK: %[[LIMITS:.*]] = qkit.constant dense<[1.500000e+00, 1.200000e+01]>
// CHECK-NEXT: %[[RELU:.*]] = qkit.relu
// CHECK-NEXT: qkit.minimum %[[RELU]], %[[LIMITS]]
// CHECK-NOT: qkit.clip
func.func @relu6(%x: !row) -> !row {
  %first = qkit.constant dense<[[16.0, 0.0], [0.0, 0.25]]> : !matrix
  %second = qkit.constant dense<1.0> : !matrix
  %b = qkit.constant dense<0.0> : !bias
  %0 = qkit.matmul %x, %first, %b : (!row, !matrix, !bias) -> !row
  %1 = qkit.clip %0 {min = 0.0 : f32, max = 6.0 : f32} : !row
  %2 = qkit.matmul %1, %second, %b : (!row, !matrix, !bias) -> !row
  return %2 : !row
}

// Nothing writes the second channel, and nothing reads the third.
// CHECK-LABEL: @zero_channels
// CHECK: qkit.gains = array<f32: 4.000000e+00, 1.000000e+00, 1.000000e+00>
func.func @zero_channels(%x: tensor<1x1xf32>) -> tensor<1x1xf32> {
  %first = qkit.constant dense<[[16.0, 0.0, 16.0]]> : tensor<1x3xf32>
  %second = qkit.constant dense<[[1.0], [1.0], [0.0]]> : tensor<3x1xf32>
  %b = qkit.constant dense<1.0> : tensor<3xf32>
  %c = qkit.constant dense<1.0> : tensor<1xf32>
  %0 = qkit.matmul %x, %first, %b
      : (tensor<1x1xf32>, tensor<1x3xf32>, tensor<3xf32>) -> tensor<1x3xf32>
  %1 = qkit.matmul %0, %second, %c
      : (tensor<1x3xf32>, tensor<3x1xf32>, tensor<1xf32>) -> tensor<1x1xf32>
  return %1 : tensor<1x1xf32>
}

// CHECK-LABEL: @second_use_ends_the_chain
// CHECK: qkit.matmul %arg0, {{.*}} {qkit.gains = array<f32: 4.000000e+00, 4.000000e+00>}
// CHECK-NOT: qkit.gains
func.func @second_use_ends_the_chain(%x: !row) -> (!row, !row) {
  %large = qkit.constant dense<16.0> : !matrix
  %small = qkit.constant dense<1.0> : !matrix
  %b = qkit.constant dense<0.0> : !bias
  %0 = qkit.matmul %x, %large, %b : (!row, !matrix, !bias) -> !row
  %1 = qkit.matmul %0, %small, %b : (!row, !matrix, !bias) -> !row
  %2 = qkit.matmul %1, %large, %b : (!row, !matrix, !bias) -> !row
  %3 = qkit.matmul %1, %small, %b : (!row, !matrix, !bias) -> !row
  return %2, %3 : !row, !row
}
