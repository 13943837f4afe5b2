// Every kind of table, holding the same rows: 1 2 3, then 10 12 14, then -0.5 -2 -1.5.
// DEFINE: %{table} =
// DEFINE: %{row} =
// DEFINE: %{format} =
// DEFINE: %{run} = qkit-run %t.mlir --input %{table} \
// DEFINE:   --input 6=0,1,2,2,1,0 --input 3=2,0,4 --input 6=2,-1,4,0,0.5,1
// DEFINE: %{test} = sed -e 's/ROW/%{row}/' -e 's/FORMAT/%{format}/' %s > %t.mlir \
// DEFINE:   && %{run} --target=reference | FileCheck %s --match-full-lines \
// DEFINE:   && %{run} --target=generic --check | FileCheck %s --match-full-lines \
// DEFINE:   && %{run} --target=cpu --check | FileCheck %s --match-full-lines \
// DEFINE:   && %linalg %{run} \
// DEFINE:   && %{run} --target=cuda --check | FileCheck %s --match-full-lines

// REDEFINE: %{table} = 3x3=1,2,3,10,12,14,-0.5,-2,-1.5
// REDEFINE: %{row} = 3xf32
// RUN: %{test}
// REDEFINE: %{row} = 3xf16
// RUN: %{test}

// The codes are 1 2 3, 0 1 2 and 3 0 1; the scales 1, 2 and 0.5; the biases 0, 10 and -2.
// REDEFINE: %{table} = 3x11=1,2,3,0,0,128,63,0,0,0,0,0,1,2,0,0,0,64,0,0,32,65,3,0,1,0,0,0,63,0,0,0,192
// REDEFINE: %{row} = 11xui8
// REDEFINE: %{format} = bits = 8,
// RUN: %{test}

// REDEFINE: %{table} = 3x6=33,3,0,60,0,0,16,2,0,64,0,73,3,1,0,56,0,192
// REDEFINE: %{row} = 6xui8
// REDEFINE: %{format} = bits = 4, width = 3,
// RUN: %{test}

// REDEFINE: %{table} = 3x5=57,0,60,0,0,36,0,64,0,73,19,0,56,0,192
// REDEFINE: %{row} = 5xui8
// REDEFINE: %{format} = bits = 2, width = 3,
// RUN: %{test}

!table = tensor<?xROW>
!sums = tensor<?x3xf32>

func.func @model(%table: !table, %indices: tensor<?xi64>, %lengths: tensor<?xi32>,
                 %weights: tensor<?xf32>) -> (!sums, !sums, !sums) {
  // CHECK: output0: float32[3, 3] = 11 14 17  0 0 0  10 10 14
  %0 = qkit.sparse_lengths_reduce %table, %indices, %lengths {FORMAT pooling = #qkit.pooling<sum>}
      : (!table, tensor<?xi64>, tensor<?xi32>) -> !sums
  // CHECK: output1: float32[3, 3] = 5.5 7 8.5  0 0 0  2.5 2.5 3.5
  %1 = qkit.sparse_lengths_reduce %table, %indices, %lengths {FORMAT pooling = #qkit.pooling<mean>}
      : (!table, tensor<?xi64>, tensor<?xi32>) -> !sums
  // CHECK: output2: float32[3, 3] = -8 -8 -8  0 0 0  4 0 4
  %2 = qkit.sparse_lengths_reduce %table, %indices, %lengths, %weights
      {FORMAT pooling = #qkit.pooling<sum>}
      : (!table, tensor<?xi64>, tensor<?xi32>, tensor<?xf32>) -> !sums
  return %0, %1, %2 : !sums, !sums, !sums
}
