// DEFINE: %{run} = qkit-run %s --input 3x3=1,0,1,0,0,0,1,1,0
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}
// RUN: %{run} --target=avx512-vnni --portable --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=neon-dot --portable --check | FileCheck %s --match-full-lines

func.func @model(%x: tensor<?x3xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>, tensor<?x1xi32>) {
  %zero = qkit.constant dense<0.0> : tensor<f32>
  %w = qkit.constant dense<[[true, true, true], [true, false, false]]> : tensor<2x3xi1>
  %bits = qkit.pack_bits %x, %zero : (tensor<?x3xf32>, tensor<f32>) -> tensor<?x3xi1>
  // CHECK: output0: int32[3, 2] = 2 0  0 0  2 0
  %0 = qkit.binary_matmul %bits, %w {levels = #qkit.levels<zero_one>}
      : (tensor<?x3xi1>, tensor<2x3xi1>) -> tensor<?x2xi32>
  // CHECK: output1: float32[3, 2] = 1 1  -3 1  1 1
  %1 = qkit.binary_matmul %bits, %w {levels = #qkit.levels<plus_minus_one>}
      : (tensor<?x3xi1>, tensor<2x3xi1>) -> tensor<?x2xf32>

  // The same sums pass on as the bits 1 0, 0 0 and 1 0.
  // CHECK: output2: int32[3, 1] = 2 0 2
  %thresholds = qkit.constant dense<[0, 1]> : tensor<2xi32>
  %next = qkit.constant dense<[[true, false]]> : tensor<1x2xi1>
  %sums = qkit.binary_matmul %bits, %w {levels = #qkit.levels<plus_minus_one>}
      : (tensor<?x3xi1>, tensor<2x3xi1>) -> tensor<?x2xi32>
  %hidden = qkit.pack_bits %sums, %thresholds : (tensor<?x2xi32>, tensor<2xi32>) -> tensor<?x2xi1>
  %2 = qkit.binary_matmul %hidden, %next {levels = #qkit.levels<plus_minus_one>}
      : (tensor<?x2xi1>, tensor<1x2xi1>) -> tensor<?x1xi32>
  return %0, %1, %2 : tensor<?x2xi32>, tensor<?x2xf32>, tensor<?x1xi32>
}
