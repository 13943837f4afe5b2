// DEFINE: %{run} = qkit-run %s --input 2x1x2=1,2,3,4 --input 1x1=4097 --input 1x2=3,5 \
// DEFINE:   --input 1x2=-128,127 --input 1x4=255
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

!u8 = !quant.uniform<u8:f32, 1.0>
!offset = !quant.uniform<u8:f32, 1.0:1>
!s8 = !quant.uniform<i8:f32, 1.0>
!out = !quant.uniform<i8:f32, 2.0:-3>
!columns = !quant.uniform<u8:f32:1, {1.0:128, 0.5}>

func.func @model(%x: tensor<2x1x2xf32>, %odd: tensor<1x1xf32>, %codes: tensor<1x2x!offset>,
    %signed: tensor<1x2x!s8>, %full: tensor<1x4x!u8>)
    -> (tensor<2x1x2xf32>, tensor<1x1xf32>, tensor<1x2xf32>, tensor<1x2x!out>, tensor<1x2xf32>,
        tensor<1x2xf32>) {
  // CHECK: output0: float32[2, 1, 2] = 7.5 9 15.5 21
  %w0 = qkit.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %b0 = qkit.constant dense<[0.5, -1.0]> : tensor<2xf32>
  %0 = qkit.matmul %x, %w0, %b0
      : (tensor<2x1x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<2x1x2xf32>

  // 4097^2 is 16785409, whose last bit only a fused multiply-add keeps.
  // CHECK: output1: float32[1, 1] = 1
  %w1 = qkit.constant dense<4097.0> : tensor<1x1xf32>
  %b1 = qkit.constant dense<-16785408.0> : tensor<1xf32>
  %1 = qkit.matmul %odd, %w1, %b1
      : (tensor<1x1xf32>, tensor<1x1xf32>, tensor<1xf32>) -> tensor<1x1xf32>

  // 2 * -128 + 4 * 127, and (2 * 255 + 4 * 1 + 2) / 2.
  // CHECK: output2: float32[1, 2] = 252 258
  %w2 = qkit.constant dense<[[0, 255], [255, 1]]> : tensor<2x2xui8> as tensor<2x2x!columns>
  %b2 = qkit.constant dense<[0, 2]> : tensor<2xi32>
  %2 = qkit.matmul %codes, %w2, %b2
      : (tensor<1x2x!offset>, tensor<2x2x!columns>, tensor<2xi32>) -> tensor<1x2xf32>

  // CHECK: output3: int8[1, 2] = 60 -128
  %w3 = qkit.constant dense<[[1, 3], [2, 0]]> : tensor<2x2xi8> as tensor<2x2x!s8>
  %zeros = qkit.constant dense<0> : tensor<2xi32>
  %3 = qkit.matmul %signed, %w3, %zeros
      : (tensor<1x2x!s8>, tensor<2x2x!s8>, tensor<2xi32>) -> tensor<1x2x!out>

  // Pairs that just fit a 16-bit lane, and pairs that would saturate it.
  // CHECK: output4: float32[1, 2] = 65280 -65280
  %safe = qkit.constant dense<[[127, -128], [1, 0], [64, -64], [64, -64]]>
      : tensor<4x2xi8> as tensor<4x2x!s8>
  %4 = qkit.matmul %full, %safe, %zeros
      : (tensor<1x4x!u8>, tensor<4x2x!s8>, tensor<2xi32>) -> tensor<1x2xf32>
  // CHECK: output5: float32[1, 2] = 97665 -130560
  %unsafe = qkit.constant dense<[[127, -128], [2, -128], [127, -128], [127, -128]]>
      : tensor<4x2xi8> as tensor<4x2x!s8>
  %5 = qkit.matmul %full, %unsafe, %zeros
      : (tensor<1x4x!u8>, tensor<4x2x!s8>, tensor<2xi32>) -> tensor<1x2xf32>
  return %0, %1, %2, %3, %4, %5
      : tensor<2x1x2xf32>, tensor<1x1xf32>, tensor<1x2xf32>, tensor<1x2x!out>, tensor<1x2xf32>,
        tensor<1x2xf32>
}
