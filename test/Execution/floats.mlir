// DEFINE: %{run} = qkit-run %s --input 9=-2,-0,0,3,1e-45,-1e-45,inf,-inf,-nan --input 1=4097
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

func.func @model(%x: tensor<9xf32>, %y: tensor<1xf32>)
    -> (tensor<9xf32>, tensor<9xf32>, tensor<9xf32>, tensor<9xf32>, tensor<9xf32>, tensor<9xf32>,
        tensor<1xf32>, tensor<9xf32>) {
  // A NaN leaves a model without its sign.
  // CHECK: output0: float32[9] = 0 -0 0 3 1e-45 0 inf 0 nan
  %0 = qkit.relu %x : tensor<9xf32>
  // CHECK: output1: float32[9] = 0 -0 0 2 1e-45 0 2 0 nan
  %1 = qkit.clip %x {min = 0.0 : f32, max = 2.0 : f32} : tensor<9xf32>
  // CHECK: output2: float32[9] = 0 0 0 4097 4097 0 4097 0 0
  %2 = qkit.relu_grad %x, %y : (tensor<9xf32>, tensor<1xf32>) -> tensor<9xf32>
  // CHECK: output3: float32[9] = -4 -0 0 6 3e-45 -3e-45 inf -inf nan
  %3 = qkit.add %x, %x : (tensor<9xf32>, tensor<9xf32>) -> tensor<9xf32>
  // CHECK: output4: float32[9] = -0 -0 0 0 0 -0 nan nan nan
  %zero = qkit.constant dense<0.0> : tensor<f32>
  %4 = qkit.mul %x, %zero : (tensor<9xf32>, tensor<f32>) -> tensor<9xf32>
  // CHECK: output5: float32[9] = -2 0 0 3 1e-45 -1e-45 inf -inf nan
  %5 = qkit.add %x, %zero : (tensor<9xf32>, tensor<f32>) -> tensor<9xf32>
  // 4097^2 is 16785409, which rounds to 16785408. A fused multiply-add would give 1.
  // CHECK: output6: float32[1] = 0
  %square = qkit.mul %y, %y : (tensor<1xf32>, tensor<1xf32>) -> tensor<1xf32>
  %offset = qkit.constant dense<-16785408.0> : tensor<1xf32>
  %6 = qkit.add %square, %offset : (tensor<1xf32>, tensor<1xf32>) -> tensor<1xf32>
  // CHECK: output7: float32[9] = -2 -0 0 3 1e-45 -1e-45 inf -inf nan
  return %0, %1, %2, %3, %4, %5, %6, %x
      : tensor<9xf32>, tensor<9xf32>, tensor<9xf32>, tensor<9xf32>, tensor<9xf32>, tensor<9xf32>,
        tensor<1xf32>, tensor<9xf32>
}
