// DEFINE: %{run} = qkit-run %s --input 1x3x3x1=-1,-2,-3,-4,-5,-6,-7,-8,-9 \
// DEFINE:   --input 1x3x3x1=1,2,3,4,5,6,7,8,200 \
// DEFINE:   --input 1x7x2x1=nan,1,1,-nan,-0,0,0,-0,-0,-0,-inf,-inf,1e-45,0
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

!u8 = !quant.uniform<u8:f32, 0.5:10>

func.func @model(%x: tensor<1x3x3x1xf32>, %codes: tensor<1x3x3x1x!u8>,
    %corners: tensor<1x7x2x1xf32>)
    -> (tensor<1x2x2x1xf32>, tensor<1x2x2x1x!u8>, tensor<1x2x2x1xf32>, tensor<1x3x1x1xf32>,
        tensor<1x7x1x1xf32>) {
  // Padding would win if it took part.
  // CHECK: output0: float32[1, 2, 2, 1] = -1 -2 -4 -5
  %0 = qkit.max_pool %x
      {kernel = array<i64: 2, 2>, pads = array<i64: 1, 1, 0, 0>, strides = array<i64: 2, 2>}
      : (tensor<1x3x3x1xf32>) -> tensor<1x2x2x1xf32>
  // CHECK: output1: uint8[1, 2, 2, 1] = 1 3 7 200
  %1 = qkit.max_pool %codes
      {kernel = array<i64: 2, 2>, pads = array<i64: 1, 1, 0, 0>, strides = array<i64: 2, 2>}
      : (tensor<1x3x3x1x!u8>) -> tensor<1x2x2x1x!u8>
  // CHECK: output2: float32[1, 2, 2, 1] = -1 -3 -7 -9
  %2 = qkit.max_pool %x {ceil_mode, kernel = array<i64: 2, 2>, strides = array<i64: 2, 2>}
      : (tensor<1x3x3x1xf32>) -> tensor<1x2x2x1xf32>
  // CHECK: output3: float32[1, 3, 1, 1] = -1 -4 -7
  %3 = qkit.max_pool %x {layout = #qkit.layout<nchw>} : (tensor<1x3x3x1xf32>) -> tensor<1x3x1x1xf32>
  // CHECK: output4: float32[1, 7, 1, 1] = nan nan 0 0 -0 -inf 1e-45
  %4 = qkit.max_pool %corners {kernel = array<i64: 1, 2>}
      : (tensor<1x7x2x1xf32>) -> tensor<1x7x1x1xf32>
  return %0, %1, %2, %3, %4
      : tensor<1x2x2x1xf32>, tensor<1x2x2x1x!u8>, tensor<1x2x2x1xf32>, tensor<1x3x1x1xf32>,
        tensor<1x7x1x1xf32>
}
