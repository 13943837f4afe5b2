// DEFINE: %{run} = qkit-run %s --input 5x2=1e30,1e30,0,-87.5,0,-inf,nan,0,inf,0 --input 2x2=0,5,1,5 \
// DEFINE:   --input 2x4=200,200,0,0,0,0,255,0 --input 2x77
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

!u8 = !quant.uniform<u8:f32, 1.0:7>
!probability = !quant.uniform<u8:f32, 0.00390625>

func.func @model(%corners: tensor<5x2xf32>, %x: tensor<2x2xf32>, %codes: tensor<2x4x!u8>,
    %random: tensor<2x77xf32>)
    -> (tensor<5x2xf32>, tensor<2x2xf32>, tensor<2x4x!probability>, tensor<2x4xf32>,
        tensor<2x77xf32>) {
  // CHECK: output0: float32[5, 2] = 0.5 0.5 1 0 1 0 nan nan nan nan
  %0 = qkit.softmax %corners {axis = 1} : (tensor<5x2xf32>) -> tensor<5x2xf32>
  // 1 / (1 + e) is 0.26894142.
  // CHECK: output1: float32[2, 2] = 0.268941{{[0-9]*}} 0.5 0.731058{{[0-9]*}} 0.5
  %1 = qkit.softmax %x {axis = 0} : (tensor<2x2xf32>) -> tensor<2x2xf32>
  // CHECK: output2: uint8[2, 4] = 128 128 0 0 0 0 255 0
  %2 = qkit.softmax %codes {axis = 1} : (tensor<2x4x!u8>) -> tensor<2x4x!probability>
  // CHECK: output3: float32[2, 4] = 0.5 0.5 0 0 0 0 1 0
  %3 = qkit.softmax %codes {axis = 1} : (tensor<2x4x!u8>) -> tensor<2x4xf32>
  // A row that fills the 32 partial sums unevenly, which is for --check to judge.
  %4 = qkit.softmax %random {axis = 1} : (tensor<2x77xf32>) -> tensor<2x77xf32>
  return %0, %1, %2, %3, %4
      : tensor<5x2xf32>, tensor<2x2xf32>, tensor<2x4x!probability>, tensor<2x4xf32>,
        tensor<2x77xf32>
}
