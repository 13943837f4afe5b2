// DEFINE: %{model} = %s
// DEFINE: %{inputs} =
// DEFINE: %{prefix} =
// DEFINE: %{run} = qkit-run %{model} %{inputs}
// DEFINE: %{says} = FileCheck %s --match-full-lines --check-prefix=%{prefix}
// DEFINE: %{test} = %{run} --target=reference | %{says} \
// DEFINE:   && %{run} --target=generic --check | %{says} \
// DEFINE:   && %{run} --target=cpu --check | %{says} \
// DEFINE:   && %linalg %{run} \
// DEFINE:   && %{run} --target=cuda --check | %{says}

// Five bags go through as two whole chunks and a part of one, with either type of integer.
// REDEFINE: %{inputs} = --input 7=0,1,2,2,2,1,0 --input 5=2,0,3,1,1 --input 5=0,2,2,5,6 \
// REDEFINE:   --input 6=0,2,2,5,6,7
// REDEFINE: %{prefix} = FIVE
// RUN: %{test}
// RUN: sed 's/^!integer = i32/!integer = i64/' %s > %t.mlir
// REDEFINE: %{model} = %t.mlir
// RUN: %{test}
// RUN: qkit-opt %s --qkit-to-kernels=target=generic | FileCheck %s --check-prefix=KEPT
// FIVE-COUNT-3: output{{.}}: float32[5, 1] = 11 0 300 10 1
// KEPT: qkit.chunk = 2 :

// REDEFINE: %{inputs} = --input 2=2,1 --input 3=0,2,0 --input 3=0,0,2 --input 4=0,0,2,2
// REDEFINE: %{prefix} = EMPTY-ENDS
// RUN: %{test}
// EMPTY-ENDS-COUNT-3: output{{.}}: float32[3, 1] = 0 110 0

// REDEFINE: %{inputs} = --input 0 --input 2=0 --input 2=0 --input 3=0
// REDEFINE: %{prefix} = NO-INDICES
// RUN: %{test}
// NO-INDICES-COUNT-3: output{{.}}: float32[2, 1] = 0 0

// REDEFINE: %{inputs} = --input 0 --input 0 --input 0 --input 1=0
// REDEFINE: %{prefix} = NO-BAGS
// RUN: %{test}
// NO-BAGS-COUNT-3: output{{.}}: float32[0, 1] =

!integer = i32
!list = tensor<?x!integer>
!sums = tensor<?x1xf32>

func.func @model(%indices: !list, %lengths: !list, %offsets: !list, %boundaries: !list)
    -> (!sums, !sums, !sums) attributes {qkit.chunk = 2} {
  %table = qkit.constant dense<[[1.0], [10.0], [100.0]]> : tensor<3x1xf32>
  %0 = qkit.sparse_lengths_reduce %table, %indices, %lengths
      : (tensor<3x1xf32>, !list, !list) -> !sums
  %1 = qkit.sparse_lengths_reduce %table, %indices, %offsets {split = #qkit.split<offsets>}
      : (tensor<3x1xf32>, !list, !list) -> !sums
  %2 = qkit.sparse_lengths_reduce %table, %indices, %boundaries {split = #qkit.split<boundaries>}
      : (tensor<3x1xf32>, !list, !list) -> !sums
  return %0, %1, %2 : !sums, !sums, !sums
}
