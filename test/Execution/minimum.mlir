// DEFINE: %{run} = qkit-run %s --input 7=-2,-0,0,3,inf,-inf,nan --input 2x2=5,100,200,255
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

!u8 = !quant.uniform<u8:f32, 0.5:10>

func.func @model(%x: tensor<7xf32>, %codes: tensor<2x2x!u8>)
    -> (tensor<7xf32>, tensor<7xf32>, tensor<2x2x!u8>) {
  // The input is kept unless it is greater, which matters to -0. A NaN passes from either side.
  // CHECK: output0: float32[7] = -2 -0 0 0 0 -inf nan
  %zero = qkit.constant dense<0.0> : tensor<f32>
  %0 = qkit.minimum %x, %zero : (tensor<7xf32>, tensor<f32>) -> tensor<7xf32>
  // CHECK: output1: float32[7] = -2 0 0 0 0 -inf nan
  %1 = qkit.minimum %zero, %x : (tensor<f32>, tensor<7xf32>) -> tensor<7xf32>
  // CHECK: output2: uint8[2, 2] = 5 100 20 130
  %limits = qkit.constant dense<[20, 130]> : tensor<2xui8> as tensor<2x!u8>
  %2 = qkit.minimum %codes, %limits : (tensor<2x2x!u8>, tensor<2x!u8>) -> tensor<2x2x!u8>
  return %0, %1, %2 : tensor<7xf32>, tensor<7xf32>, tensor<2x2x!u8>
}
