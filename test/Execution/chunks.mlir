// Five samples go through as two whole chunks and a part of one.
// DEFINE: %{run} = qkit-run %s --input 5x1x2x1=1,2,3,4,5,6,7,8,9,10
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}
// RUN: qkit-opt %s --qkit-to-kernels=target=generic | FileCheck %s --check-prefix=KEPT
// RUN: qkit-run %s --input 1x1x2x1=1,2 | FileCheck %s --check-prefix=ONE --match-full-lines
// RUN: qkit-run %s --input 0x1x2x1 | FileCheck %s --check-prefix=NONE --match-full-lines

// KEPT: qkit.chunk = 2 :
// CHECK: output0: float32[5, 2] = 1 12 3 34 5 56 7 78 9 100
// ONE: output0: float32[1, 2] = 1 12
// NONE: output0: float32[0, 2] =
func.func @model(%x: tensor<?x1x2x1xf32>) -> tensor<?x2xf32> attributes {qkit.chunk = 2} {
  %w = qkit.constant dense<[[[[10.0], [1.0]]]]> : tensor<1x1x2x1xf32>
  %b = qkit.constant dense<0.0> : tensor<1xf32>
  %0 = qkit.conv %x, %w, %b {pads = array<i64: 0, 1, 0, 0>}
      : (tensor<?x1x2x1xf32>, tensor<1x1x2x1xf32>, tensor<1xf32>) -> tensor<?x1x2x1xf32>
  %1 = qkit.reshape %0 {shape = array<i64: 0, -1>} : (tensor<?x1x2x1xf32>) -> tensor<?x2xf32>
  return %1 : tensor<?x2xf32>
}
