// DEFINE: %{run} = qkit-run %s --input 3x2=0,1,2,2,1,0 --input 3x2=2,-1,0.5,0,1,1 \
// DEFINE:   --input 3x2x1=-1,0,-3,1,-2,2
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

!table = tensor<3x2xf32>
!bags = tensor<?x2xi32>
!sums = tensor<?x2xf32>
!u8 = !quant.uniform<u8:f32, 2.0:1>

func.func @model(%bags: !bags, %weights: tensor<?x2xf32>, %singles: tensor<?x2x1xi64>)
    -> (!sums, !sums, !sums, tensor<?x2x2xf32>, tensor<?x2x!u8>) attributes {qkit.chunk = 2} {
  %table = qkit.constant dense<[[1.0, 2.0], [10.0, -20.0], [100.0, 200.0]]> : !table
  // CHECK: output0: float32[3, 2] = 11 -18  200 400  11 -18
  %0 = qkit.gather_reduce %table, %bags : (!table, !bags) -> !sums
  // CHECK: output1: float32[3, 2] = 5.5 -9  100 200  5.5 -9
  %1 = qkit.gather_reduce %table, %bags {pooling = #qkit.pooling<mean>} : (!table, !bags) -> !sums
  // CHECK: output2: float32[3, 2] = -8 24  50 100  11 -18
  %2 = qkit.gather_reduce %table, %bags, %weights : (!table, !bags, tensor<?x2xf32>) -> !sums
  // A plain lookup, where -1 is the last row and -3 the first.
  // CHECK: output3: float32[3, 2, 2] = 100 200  1 2  1 2  10 -20  10 -20  100 200
  %3 = qkit.gather_reduce %table, %singles {wraps} : (!table, tensor<?x2x1xi64>) -> tensor<?x2x2xf32>

  // An epilogue, which reads an input and a constant: (output2 + weights) * [1, 4].
  // CHECK: output4: uint8[3, 2] = 1 47  26 201  7 1
  %factors = qkit.constant dense<[1.0, 4.0]> : tensor<2xf32>
  %halves = qkit.constant dense<[[1.0, 2.0], [10.0, -20.0], [100.0, 200.0]]> : tensor<3x2xf16>
  %sums = qkit.gather_reduce %halves, %bags, %weights
      : (tensor<3x2xf16>, !bags, tensor<?x2xf32>) -> !sums
  %shifted = qkit.add %sums, %weights : (!sums, tensor<?x2xf32>) -> !sums
  %scaled = qkit.mul %shifted, %factors : (!sums, tensor<2xf32>) -> !sums
  %positive = qkit.relu %scaled : !sums
  %4 = qkit.quantize %positive : !sums to tensor<?x2x!u8>
  return %0, %1, %2, %3, %4 : !sums, !sums, !sums, tensor<?x2x2xf32>, tensor<?x2x!u8>
}
