// DEFINE: %{run} = qkit-run %s --input 1x3x3x1=1,2,3,4,5,6,7,8,9 \
// DEFINE:   --input 1x3x3x1=11,12,13,14,15,16,17,18,19 \
// DEFINE:   --input 2x2x2x1=16777216,1,1,1,-0,-0,-0,-0
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

!u8 = !quant.uniform<u8:f32, 0.5:10>

func.func @model(%x: tensor<1x3x3x1xf32>, %codes: tensor<1x3x3x1x!u8>,
    %corners: tensor<2x2x2x1xf32>)
    -> (tensor<1x2x2x1xf32>, tensor<1x2x2x1xf32>, tensor<1x2x2x1xf32>, tensor<1x2x2x1x!u8>,
        tensor<1x1x1x1xf32>, tensor<2x1x1x1xf32>) {
  // CHECK: output0: float32[1, 2, 2, 1] = 1 2.5 5.5 7
  %0 = qkit.avg_pool %x
      {kernel = array<i64: 2, 2>, pads = array<i64: 1, 1, 0, 0>, strides = array<i64: 2, 2>}
      : (tensor<1x3x3x1xf32>) -> tensor<1x2x2x1xf32>
  // CHECK: output1: float32[1, 2, 2, 1] = 0.25 1.25 2.75 7
  %1 = qkit.avg_pool %x
      {count_pads, kernel = array<i64: 2, 2>, pads = array<i64: 1, 1, 0, 0>,
       strides = array<i64: 2, 2>} : (tensor<1x3x3x1xf32>) -> tensor<1x2x2x1xf32>
  // What overhangs is not padding.
  // CHECK: output2: float32[1, 2, 2, 1] = 3 4.5 7.5 9
  %2 = qkit.avg_pool %x
      {ceil_mode, count_pads, kernel = array<i64: 2, 2>, strides = array<i64: 2, 2>}
      : (tensor<1x3x3x1xf32>) -> tensor<1x2x2x1xf32>
  // CHECK: output3: uint8[1, 2, 2, 1] = 11 12 16 17
  %3 = qkit.avg_pool %codes
      {kernel = array<i64: 2, 2>, pads = array<i64: 1, 1, 0, 0>, strides = array<i64: 2, 2>}
      : (tensor<1x3x3x1x!u8>) -> tensor<1x2x2x1x!u8>
  // CHECK: output4: float32[1, 1, 1, 1] = 2.5
  %4 = qkit.avg_pool %codes : (tensor<1x3x3x1x!u8>) -> tensor<1x1x1x1xf32>
  // Rows are summed first, to (2^24 + 2) / 4, and sums start from +0.
  // CHECK: output5: float32[2, 1, 1, 1] = 4194304.5 0
  %5 = qkit.avg_pool %corners : (tensor<2x2x2x1xf32>) -> tensor<2x1x1x1xf32>
  return %0, %1, %2, %3, %4, %5
      : tensor<1x2x2x1xf32>, tensor<1x2x2x1xf32>, tensor<1x2x2x1xf32>, tensor<1x2x2x1x!u8>,
        tensor<1x1x1x1xf32>, tensor<2x1x1x1xf32>
}
