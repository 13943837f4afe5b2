// DEFINE: %{run} = qkit-run %s --input 2x3=1,2,3,4,5,6 --input 2x1=10,20 --input 2x1x2=1,2,3,4
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

!u8 = !quant.uniform<u8:f32, 1.0>

func.func @model(%x: tensor<2x3xf32>, %column: tensor<2x1xf32>, %codes: tensor<2x1x2x!u8>)
    -> (tensor<3x2xf32>, tensor<3x2xf32>, tensor<2x2x1x!u8>, tensor<2x5xf32>, tensor<2x2x2x!u8>,
        tensor<2x3xf32>) {
  // CHECK: output0: float32[3, 2] = 1 2 3 4 5 6
  %0 = qkit.reshape %x {shape = array<i64: -1, 2>} : (tensor<2x3xf32>) -> tensor<3x2xf32>
  // CHECK: output1: float32[3, 2] = 1 4 2 5 3 6
  %1 = qkit.transpose %x {permutation = array<i64: 1, 0>} : (tensor<2x3xf32>) -> tensor<3x2xf32>
  // CHECK: output2: uint8[2, 2, 1] = 1 3 2 4
  %2 = qkit.transpose %codes {permutation = array<i64: 2, 0, 1>}
      : (tensor<2x1x2x!u8>) -> tensor<2x2x1x!u8>
  // CHECK: output3: float32[2, 5] = 10 1 2 3 10 20 4 5 6 20
  %3 = qkit.concat %column, %x, %column {axis = 1}
      : (tensor<2x1xf32>, tensor<2x3xf32>, tensor<2x1xf32>) -> tensor<2x5xf32>
  // CHECK: output4: uint8[2, 2, 2] = 1 2 1 2 3 4 3 4
  %4 = qkit.concat %codes, %codes {axis = 1}
      : (tensor<2x1x2x!u8>, tensor<2x1x2x!u8>) -> tensor<2x2x2x!u8>
  // CHECK: output5: float32[2, 3] = 10 20 30 20 40 60
  %row = qkit.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf32>
  %5 = qkit.mul %column, %row : (tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return %0, %1, %2, %3, %4, %5
      : tensor<3x2xf32>, tensor<3x2xf32>, tensor<2x2x1x!u8>, tensor<2x5xf32>, tensor<2x2x2x!u8>,
        tensor<2x3xf32>
}
