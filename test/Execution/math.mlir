// DEFINE: %{run} = qkit-run %s --input 5=-inf,-0,0,inf,nan --input 4=-1.5,-0.5,2.5,300 \
// DEFINE:   --input 4=-7,7,5,-2147483648 --input 4=2,-2,0,-1
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

func.func @model(%x: tensor<5xf32>, %y: tensor<4xf32>, %a: tensor<4xi32>, %b: tensor<4xi32>)
    -> (tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<4xf32>,
        tensor<4xi32>, tensor<4xi32>, tensor<4xui8>) {
  // CHECK: output0: float32[5] = 0 1 1 inf nan
  %0 = qkit.math %x {function = #qkit.function<exp>} : tensor<5xf32>
  // CHECK: output1: float32[5] = nan -inf -inf inf nan
  %1 = qkit.math %x {function = #qkit.function<log>} : tensor<5xf32>
  // CHECK: output2: float32[5] = -1 -0 0 1 nan
  %2 = qkit.math %x {function = #qkit.function<tanh>} : tensor<5xf32>
  // CHECK: output3: float32[5] = -1 -0 0 1 nan
  %3 = qkit.math %x {function = #qkit.function<erf>} : tensor<5xf32>
  // CHECK: output4: float32[5] = nan -0 0 inf nan
  %4 = qkit.math %x {function = #qkit.function<sqrt>} : tensor<5xf32>
  // CHECK: output5: float32[4] = -2 -0 2 300
  %5 = qkit.math %y {function = #qkit.function<round>} : tensor<4xf32>
  // CHECK: output6: int32[4] = -3 -3 0 -2147483648
  %6 = qkit.integer %a, %b {kind = #qkit.operation<div>}
      : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  // CHECK: output7: int32[4] = 0 1 1 0
  %7 = qkit.integer %a, %b {kind = #qkit.operation<greater>}
      : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  // CHECK: output8: uint8[4] = 255 0 2 44
  %8 = qkit.cast %y : tensor<4xf32> to tensor<4xui8>
  return %0, %1, %2, %3, %4, %5, %6, %7, %8
      : tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<4xf32>,
        tensor<4xi32>, tensor<4xi32>, tensor<4xui8>
}
