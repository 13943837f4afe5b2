// Bits are packed along their last axis, so they must not take the place of floats in a transpose.
// DEFINE: %{run} = qkit-run %s --input 1x3x1x2=1,0,1,0,0,1
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

// The pixels are 1 1 0 and 0 0 1.
// CHECK: output0: int32[1, 1, 2, 1] = 2 -1
func.func @model(%x: tensor<1x3x1x2xf32>) -> tensor<1x1x2x1xi32> {
  %zero = qkit.constant dense<0.0> : tensor<f32>
  %w = qkit.constant dense<[[[[true, true, false]]]]> : tensor<1x1x1x3xi1>
  %0 = qkit.transpose %x {permutation = array<i64: 0, 2, 3, 1>}
      : (tensor<1x3x1x2xf32>) -> tensor<1x1x2x3xf32>
  %1 = qkit.pack_bits %0, %zero : (tensor<1x1x2x3xf32>, tensor<f32>) -> tensor<1x1x2x3xi1>
  %2 = qkit.binary_conv %1, %w {levels = #qkit.levels<zero_one>}
      : (tensor<1x1x2x3xi1>, tensor<1x1x1x3xi1>) -> tensor<1x1x2x1xi32>
  return %2 : tensor<1x1x2x1xi32>
}
