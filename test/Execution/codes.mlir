// DEFINE: %{run} = qkit-run %s --input 5=0,9,10,13,255 --input 5=3,4,6,3,255 \
// DEFINE:   --input 6=1,3,5,1000,-2147483648,2147483647
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

!u8 = !quant.uniform<u8:f32, 0.5:10>
!fine = !quant.uniform<u8:f32, 0.25:3>
!coarse = !quant.uniform<u8:f32, 1.0:10>
!s8 = !quant.uniform<i8:f32, 0.5:-118>
!sums = !quant.uniform<i32:f32, 0.5>
!rows = !quant.uniform<i8:f32:0, {0.5, 2.0:1}>
// 2^-126, the smallest normal f32.
!tiny = !quant.uniform<u8:f32, 1.1754943508222875e-38>

// %x stands for [-5, -0.5, 0, 1.5, 122.5], and %y for [0, 0.25, 0.75, 0, 63].
func.func @model(%x: tensor<5x!u8>, %y: tensor<5x!fine>, %sums: tensor<6x!sums>)
    -> (tensor<5xf32>, tensor<6x!coarse>, tensor<5x!s8>, tensor<5x!tiny>, tensor<5x!fine>,
        tensor<5x!u8>, tensor<5x!u8>, tensor<5xf32>, tensor<5x!coarse>, tensor<2x2xf32>) {
  // CHECK: output0: float32[5] = -5 -0.5 0 1.5 122.5
  %0 = qkit.dequantize %x : tensor<5x!u8> to tensor<5xf32>
  // CHECK: output1: uint8[6] = 10 12 12 255 0 255
  %1 = qkit.requantize %sums : tensor<6x!sums> to tensor<6x!coarse>
  // CHECK: output2: int8[5] = -128 -119 -118 -115 127
  %2 = qkit.requantize %x : tensor<5x!u8> to tensor<5x!s8>
  // The ratio is 2^125, so the last product is infinite.
  // CHECK: output3: uint8[5] = 0 0 0 255 255
  %3 = qkit.requantize %x : tensor<5x!u8> to tensor<5x!tiny>
  // CHECK: output4: uint8[5] = 0 9 10 13 255
  %4 = qkit.recast %x : tensor<5x!u8> to tensor<5x!fine>
  // CHECK: output5: uint8[5] = 10 10 10 13 255
  %5 = qkit.relu %x : tensor<5x!u8>
  // The bounds are -1.5 and 2.5 steps, which round to -2 and 2.
  // CHECK: output6: uint8[5] = 8 9 10 12 12
  %6 = qkit.clip %x {min = -0.75 : f32, max = 1.25 : f32} : tensor<5x!u8>
  // CHECK: output7: float32[5] = -5 -0.25 0.75 1.5 185.5
  %7 = qkit.add %x, %y : (tensor<5x!u8>, tensor<5x!fine>) -> tensor<5xf32>
  // CHECK: output8: uint8[5] = 5 10 11 12 196
  %8 = qkit.add %x, %y : (tensor<5x!u8>, tensor<5x!fine>) -> tensor<5x!coarse>
  // CHECK: output9: float32[2, 2] = 0.5 1 4 6
  %weights = qkit.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi8> as tensor<2x2x!rows>
  %9 = qkit.dequantize %weights : tensor<2x2x!rows> to tensor<2x2xf32>
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9
      : tensor<5xf32>, tensor<6x!coarse>, tensor<5x!s8>, tensor<5x!tiny>, tensor<5x!fine>,
        tensor<5x!u8>, tensor<5x!u8>, tensor<5xf32>, tensor<5x!coarse>, tensor<2x2xf32>
}
