// RUN: qkit-opt %s --qkit-promote | FileCheck %s
// RUN: qkit-opt %s --qkit-promote=activation-bits=16 | FileCheck %s --check-prefix=ACTIVATIONS
// RUN: qkit-opt %s --qkit-promote=weight-bits=16 | FileCheck %s --check-prefix=WEIGHTS
// RUN: not qkit-opt %s --qkit-promote=weight-bits=4 2>&1 | FileCheck %s --check-prefix=FOUR

// FOUR: error: weight_bits must be 8 or 16, but is 4

!row = tensor<1x2xf32>
!matrix = tensor<2x2xf32>
!bias = tensor<2xf32>

// Each layer reads only the narrow channel. Here that gets 255 / 31 codes, just over 8.
// CHECK-LABEL: @enough_codes
// CHECK-NOT: bits
// ACTIVATIONS-LABEL: @enough_codes
// ACTIVATIONS-SAME: {qkit.bits = 16 : i64}
// ACTIVATIONS: qkit.matmul {{.*}} {qkit.bits = 16 : i64, qkit.reason = "activation_bits is 16"}
// ACTIVATIONS-LABEL: @too_few_codes
// WEIGHTS-LABEL: @enough_codes
// WEIGHTS-NOT: qkit.bits
// WEIGHTS: qkit.matmul {{.*}} {qkit.reason = "weight_bits is 16", qkit.weight_bits = 16 : i64}
// WEIGHTS-LABEL: @too_few_codes
func.func @enough_codes(%x: !row) -> !row {
  %w = qkit.constant dense<[[0.0, 0.0], [1.0, 1.0]]> : !matrix
  %b = qkit.constant dense<0.0> : !bias
  %0 = qkit.relu %x {qkit.channels = array<f32: 0.0, 31.0, 0.0, 1.0>,
                     qkit.observed = #qkit.range<0.0, 31.0>} : !row loc("relu"("Relu"("y")))
  %1 = qkit.matmul %0, %w, %b : (!row, !matrix, !bias) -> !row
  return %1 : !row
}

// A relu keeps its codes, so its input is promoted too.
// CHECK-LABEL: @too_few_codes
// CHECK-SAME: {qkit.bits = 16 : i64}
// CHECK: qkit.relu %arg0 {qkit.bits = 16 : i64,
// CHECK-NEXT: qkit.matmul {{.*}} "the channels of 'y' differ too much in range for 8 bits",
// CHECK-SAME: qkit.weight_bits = 16 : i64}
func.func @too_few_codes(%x: !row) -> !row {
  %w = qkit.constant dense<[[0.0, 0.0], [1.0, 1.0]]> : !matrix
  %b = qkit.constant dense<0.0> : !bias
  %0 = qkit.relu %x {qkit.channels = array<f32: 0.0, 32.0, 0.0, 1.0>,
                     qkit.observed = #qkit.range<0.0, 32.0>} : !row loc("relu"("Relu"("y")))
  %1 = qkit.matmul %0, %w, %b : (!row, !matrix, !bias) -> !row
  return %1 : !row
}

// 32767 / 512 is just under 64.
// CHECK-LABEL: @hopeless
// CHECK-NOT: qkit.bits
// CHECK: qkit.matmul {{.*}} qkit.weight_bits = 32 : i64}
func.func @hopeless(%x: !row) -> !row {
  %w = qkit.constant dense<[[0.0, 0.0], [1.0, 1.0]]> : !matrix
  %b = qkit.constant dense<0.0> : !bias
  %0 = qkit.relu %x {qkit.channels = array<f32: 0.0, 512.0, 0.0, 1.0>,
                     qkit.observed = #qkit.range<0.0, 512.0>} : !row loc("relu"("Relu"("y")))
  %1 = qkit.matmul %0, %w, %b : (!row, !matrix, !bias) -> !row
  return %1 : !row
}
