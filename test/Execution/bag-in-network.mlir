// Three samples, in chunks of two, take their bags through an epilogue and on to a layer.
// DEFINE: %{run} = qkit-run %s --input 4=0,-1,1,-3 --input 4=0,2,2,4 --input 3x2=1,2,3,-4,5,6 \
// DEFINE:   --input 3=2,0,1
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}
// RUN: qkit-opt %s --qkit-to-kernels=target=generic | FileCheck %s --check-prefix=KEPT

// KEPT: qkit.chunk = 2 :
// KEPT: qkit.sparse_lengths_reduce
// KEPT-NEXT: qkit.add
// KEPT-NEXT: qkit.relu

!table = tensor<3x2xf32>
!pairs = tensor<?x2xf32>

func.func @model(%indices: tensor<?xi64>, %boundaries: tensor<?xi64>, %dense: !pairs,
                 %ids: tensor<?xi64>)
    -> (tensor<?x4xf32>, tensor<?x1xf32>) attributes {qkit.chunk = 2} {
  %table = qkit.constant dense<[[1.0, 2.0], [10.0, -20.0], [100.0, 200.0]]> : !table
  // The sums are 101 202, 0 0 and 11 -18.
  %sums = qkit.sparse_lengths_reduce %table, %indices, %boundaries
      {split = #qkit.split<boundaries>, wraps} : (!table, tensor<?xi64>, tensor<?xi64>) -> !pairs
  %shifted = qkit.add %sums, %dense : (!pairs, !pairs) -> !pairs
  %positive = qkit.relu %shifted : !pairs
  %singles = qkit.reshape %ids {shape = array<i64: 0, 1>} : (tensor<?xi64>) -> tensor<?x1xi64>
  %rows = qkit.gather_reduce %table, %singles : (!table, tensor<?x1xi64>) -> !pairs
  // CHECK: output0: float32[3, 4] = 102 204 100 200  3 0 1 2  16 0 10 -20
  %0 = qkit.concat %positive, %rows {axis = 1} : (!pairs, !pairs) -> tensor<?x4xf32>
  // CHECK: output1: float32[3, 1] = 606 6 6
  %w = qkit.constant dense<1.0> : tensor<4x1xf32>
  %b = qkit.constant dense<0.0> : tensor<1xf32>
  %1 = qkit.matmul %0, %w, %b : (tensor<?x4xf32>, tensor<4x1xf32>, tensor<1xf32>) -> tensor<?x1xf32>
  return %0, %1 : tensor<?x4xf32>, tensor<?x1xf32>
}
