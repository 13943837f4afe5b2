// DEFINE: %{run} = qkit-run %s --input 3x4=1,3,3,-2,-0,0,-0,-1,inf,nan,1,nan --input 1x3=1e8,1,-1e8
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

func.func @model(%x: tensor<3x4xf32>, %cancels: tensor<1x3xf32>)
    -> (tensor<3x1xf32>, tensor<3x1xf32>, tensor<3x1xf32>, tensor<3x1xi64>, tensor<3x1xi64>,
        tensor<1x1xf32>) {
  // CHECK: output0: float32[3, 1] = 1.25 -0.25 nan
  %0 = qkit.reduce %x {axis = 1, combiner = #qkit.combiner<mean>}
      : (tensor<3x4xf32>) -> tensor<3x1xf32>
  // CHECK: output1: float32[3, 1] = -18 -0 nan
  %1 = qkit.reduce %x {axis = 1, combiner = #qkit.combiner<product>}
      : (tensor<3x4xf32>) -> tensor<3x1xf32>
  // CHECK: output2: float32[3, 1] = 3 0 nan
  %2 = qkit.reduce %x {axis = 1, combiner = #qkit.combiner<max>}
      : (tensor<3x4xf32>) -> tensor<3x1xf32>
  // CHECK: output3: int64[3, 1] = 1 0 1
  %3 = qkit.reduce %x {axis = 1, combiner = #qkit.combiner<argmax>}
      : (tensor<3x4xf32>) -> tensor<3x1xi64>
  // CHECK: output4: int64[3, 1] = 2 2 3
  %4 = qkit.reduce %x {axis = 1, combiner = #qkit.combiner<last_argmax>}
      : (tensor<3x4xf32>) -> tensor<3x1xi64>
  // The first and the last meet first. From left to right, the 1 would be lost.
  // CHECK: output5: float32[1, 1] = 1
  %5 = qkit.reduce %cancels {axis = 1, combiner = #qkit.combiner<sum>}
      : (tensor<1x3xf32>) -> tensor<1x1xf32>
  return %0, %1, %2, %3, %4, %5
      : tensor<3x1xf32>, tensor<3x1xf32>, tensor<3x1xf32>, tensor<3x1xi64>, tensor<3x1xi64>,
        tensor<1x1xf32>
}
