// DEFINE: %{run} = qkit-run %s --input 4=0,16,32,0 --input 2=10,15
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

!u8 = !quant.uniform<u8:f32, 0.5:10>

func.func @model(%x: tensor<4xf32>, %codes: tensor<2x!u8>)
    -> (tensor<8xf32>, tensor<2xf32>, tensor<1xf32>, tensor<2xf32>, tensor<2xf32>, tensor<3x!u8>) {
  // CHECK: output0: float32[8] = 0 4 12 20 28 24 8 0
  %0 = qkit.resize %x {axis = 0, scale = 2.0 : f32, filter = #qkit.filter<linear>}
      : (tensor<4xf32>) -> tensor<8xf32>
  // The weights are 1/8, 3/8, 3/8 and 1/8.
  // CHECK: output1: float32[2] = 10 14
  %1 = qkit.resize %x {axis = 0, size = 2, filter = #qkit.filter<linear>, antialias}
      : (tensor<4xf32>) -> tensor<2xf32>
  // The weights are -3/32, 19/32, 19/32 and -3/32.
  // CHECK: output2: float32[1] = 28.5
  %2 = qkit.resize %x {axis = 0, size = 1, filter = #qkit.filter<cubic>}
      : (tensor<4xf32>) -> tensor<1xf32>
  // CHECK: output3: float32[2] = 0 32
  %3 = qkit.resize %x {axis = 0, size = 2, filter = #qkit.filter<round_prefer_floor>}
      : (tensor<4xf32>) -> tensor<2xf32>
  // CHECK: output4: float32[2] = 16 0
  %4 = qkit.resize %x {axis = 0, size = 2, filter = #qkit.filter<round_prefer_ceil>}
      : (tensor<4xf32>) -> tensor<2xf32>
  // 2.5 steps round to even.
  // CHECK: output5: uint8[3] = 10 12 15
  %5 = qkit.resize %codes {axis = 0, size = 3, filter = #qkit.filter<linear>,
      coordinates = #qkit.coordinates<align_corners>}
      : (tensor<2x!u8>) -> tensor<3x!u8>
  return %0, %1, %2, %3, %4, %5
      : tensor<8xf32>, tensor<2xf32>, tensor<1xf32>, tensor<2xf32>, tensor<2xf32>, tensor<3x!u8>
}
