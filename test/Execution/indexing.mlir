// DEFINE: %{run} = qkit-run %s --input 3x2=1,2,3,4,5,6 --input 2x2=2,0,-1,1 --input 3=1,-2,0
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

func.func @model(%x: tensor<3x2xf32>, %places: tensor<2x2xi64>, %rows: tensor<3xi32>)
    -> (tensor<2x2xf32>, tensor<3x2xf32>, tensor<3x2xf32>, tensor<3x2xf32>, tensor<3xi32>) {
  // CHECK: output0: float32[2, 2] = 5 2 5 4
  %0 = qkit.gather %x, %places {axis = 0} : (tensor<3x2xf32>, tensor<2x2xi64>) -> tensor<2x2xf32>
  // Row 1 is written twice, and row 2 never.
  // CHECK: output1: float32[3, 2] = 5 6 3 4 5 6
  %1 = qkit.scatter %x, %rows, %x
      : (tensor<3x2xf32>, tensor<3xi32>, tensor<3x2xf32>) -> tensor<3x2xf32>
  // CHECK: output2: float32[3, 2] = 6 8 7 10 5 6
  %2 = qkit.scatter %x, %rows, %x {reduction = #qkit.reduction<add>}
      : (tensor<3x2xf32>, tensor<3xi32>, tensor<3x2xf32>) -> tensor<3x2xf32>
  // CHECK: output3: float32[3, 2] = 1 2 4 6 9 12
  %3 = qkit.cumsum %x {axis = 0} : (tensor<3x2xf32>) -> tensor<3x2xf32>
  // CHECK: output4: int32[3] = -2 0 0
  %4 = qkit.cumsum %rows {axis = 0, exclusive, reverse} : (tensor<3xi32>) -> tensor<3xi32>
  return %0, %1, %2, %3, %4
      : tensor<2x2xf32>, tensor<3x2xf32>, tensor<3x2xf32>, tensor<3x2xf32>, tensor<3xi32>
}
