// DEFINE: %{run} = qkit-run %s --input 8=-2,-0,0,1e-45,3,inf,-inf,nan --input 2x3=1,2,3,4,5,6
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}
// RUN: %{run} --target=avx512-vnni --portable --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=neon-dot --portable --check | FileCheck %s --match-full-lines

func.func @model(%x: tensor<8xf32>, %rows: tensor<2x3xf32>)
    -> (tensor<8xf32>, tensor<8xf32>, tensor<8xf32>, tensor<2x3xf32>) {
  %zero = qkit.constant dense<0.0> : tensor<f32>
  %above = qkit.constant dense<5.0> : tensor<f32>
  %below = qkit.constant dense<-7.0> : tensor<f32>
  // CHECK: output0: float32[8] = -7 -7 -7 5 5 5 -7 -7
  %0 = qkit.step %x, %zero, %above, %below
      : (tensor<8xf32>, tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<8xf32>
  // CHECK: output1: float32[8] = -7 5 5 5 5 5 -7 -7
  %1 = qkit.step %x, %zero, %above, %below {inclusive}
      : (tensor<8xf32>, tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<8xf32>
  // CHECK: output2: float32[8] = -1 -0 0 1 1 1 -1 nan
  %2 = qkit.sign %x : (tensor<8xf32>) -> tensor<8xf32>
  // Every operand broadcasts.
  // CHECK: output3: float32[2, 3] = 10 2 3 20 20 6
  %columns = qkit.constant dense<[0.0, 2.0, 6.0]> : tensor<3xf32>
  %tens = qkit.constant dense<[[10.0], [20.0]]> : tensor<2x1xf32>
  %3 = qkit.step %rows, %columns, %tens, %rows
      : (tensor<2x3xf32>, tensor<3xf32>, tensor<2x1xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0, %1, %2, %3 : tensor<8xf32>, tensor<8xf32>, tensor<8xf32>, tensor<2x3xf32>
}
