// DEFINE: %{run} = qkit-run %s --input 2x11=0,1,255,0,0,0,64,0,0,32,65,1,3,5,0,0,128,63,0,0,0,69 \
// DEFINE:   --input 1x6=33,243,0,56,0,192 --input 1x6=228,3,0,64,0,73 \
// DEFINE:   --input 1x9=3,1,0,128,63,0,0,64,192
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

func.func @model(%a: tensor<2x11xui8>, %b: tensor<1x6xui8>, %c: tensor<1x6xui8>, %d: tensor<1x9xui8>)
    -> (tensor<2x3xf32>, tensor<2x3xf16>, tensor<1x4xf32>, tensor<1x3xf16>, tensor<1x5xf32>,
        tensor<1x1xf32>) {
  // Scale 2 and bias 10, then scale 1 and bias 2048.
  // CHECK: output0: float32[2, 3] = 10 12 520  2049 2051 2053
  %0 = qkit.rowwise_dequantize %a {bits = 8} : (tensor<2x11xui8>) -> tensor<2x3xf32>
  // The second row is all ties in f16.
  // CHECK: output1: float16[2, 3] = 10 12 520  2048 2052 2052
  %1 = qkit.rowwise_dequantize %a {bits = 8} : (tensor<2x11xui8>) -> tensor<2x3xf16>
  // The codes 1 2 3 15, with scale 0.5 and bias -2.
  // CHECK: output2: float32[1, 4] = -1.5 -1 -0.5 5.5
  %2 = qkit.rowwise_dequantize %b {bits = 4} : (tensor<1x6xui8>) -> tensor<1x4xf32>
  // CHECK: output3: float16[1, 3] = -1.5 -1 -0.5
  %3 = qkit.rowwise_dequantize %b {bits = 4, width = 3} : (tensor<1x6xui8>) -> tensor<1x3xf16>
  // The codes 0 1 2 3 3, with scale 2 and bias 10.
  // CHECK: output4: float32[1, 5] = 10 12 14 16 16
  %4 = qkit.rowwise_dequantize %c {bits = 2, width = 5} : (tensor<1x6xui8>) -> tensor<1x5xf32>
  // 3 * (1 + 2^-23) - 3 is 3 * 2^-23. Rounding the product first would give 4 * 2^-23.
  // CHECK: output5: float32[1, 1] = 3.5762787e-07
  %5 = qkit.rowwise_dequantize %d {bits = 8} : (tensor<1x9xui8>) -> tensor<1x1xf32>
  return %0, %1, %2, %3, %4, %5
      : tensor<2x3xf32>, tensor<2x3xf16>, tensor<1x4xf32>, tensor<1x3xf16>, tensor<1x5xf32>,
        tensor<1x1xf32>
}
