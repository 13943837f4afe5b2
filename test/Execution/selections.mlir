// DEFINE: %{run} = qkit-run %s --input 3=1,2,3 --input 3x2=1,2,3,4,5,6
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

!u8 = !quant.uniform<u8:f32, 0.5:10>

func.func @model(%x: tensor<3xf32>, %codes: tensor<3x2x!u8>)
    -> (tensor<2xf32>, tensor<2x2x!u8>, tensor<3x3x!u8>, tensor<4x2x!u8>, tensor<7xf32>,
        tensor<7xf32>, tensor<7xf32>, tensor<3xi64>) {
  // CHECK: output0: float32[2] = 3 1
  %0 = qkit.slice %x {axis = 0, start = -1, end = -9, step = -2} : (tensor<3xf32>) -> tensor<2xf32>
  // CHECK: output1: uint8[2, 2] = 3 4 5 6
  %1 = qkit.slice %codes {axis = 0, start = 1, end = 99} : (tensor<3x2x!u8>) -> tensor<2x2x!u8>
  // CHECK: output2: uint8[3, 3] = 2 1 1 4 3 3 6 5 5
  %2 = qkit.take %codes {axis = 1, indices = array<i64: 1, 0, 0>}
      : (tensor<3x2x!u8>) -> tensor<3x3x!u8>
  // CHECK: output3: uint8[4, 2] = 10 10 1 2 3 4 5 6
  %3 = qkit.pad %codes {axis = 0, pads = array<i64: 1, 0>} : (tensor<3x2x!u8>) -> tensor<4x2x!u8>
  // CHECK: output4: float32[7] = 1 1 1 2 3 3 3
  %4 = qkit.pad %x {axis = 0, pads = array<i64: 2, 2>, border = #qkit.border<edge>}
      : (tensor<3xf32>) -> tensor<7xf32>
  // CHECK: output5: float32[7] = 3 2 1 2 3 2 1
  %5 = qkit.pad %x {axis = 0, pads = array<i64: 2, 2>, border = #qkit.border<reflect>}
      : (tensor<3xf32>) -> tensor<7xf32>
  // CHECK: output6: float32[7] = 2 3 1 2 3 1 2
  %6 = qkit.pad %x {axis = 0, pads = array<i64: 2, 2>, border = #qkit.border<wrap>}
      : (tensor<3xf32>) -> tensor<7xf32>
  // CHECK: output7: int64[3] = 0 1 2
  %7 = qkit.iota 3 : tensor<3xi64>
  return %0, %1, %2, %3, %4, %5, %6, %7
      : tensor<2xf32>, tensor<2x2x!u8>, tensor<3x3x!u8>, tensor<4x2x!u8>, tensor<7xf32>,
        tensor<7xf32>, tensor<7xf32>, tensor<3xi64>
}
