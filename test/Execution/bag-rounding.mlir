// Each sum here comes out otherwise if its operations are regrouped, fused or split.
// DEFINE: %{run} = qkit-run %s --input 1x4=0,1,1,1 --input 1x2=0,2 --input 1x2=0,1 \
// DEFINE:   --input 1x2=1,4097 --input 1x3=2,3,3
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

!sum = tensor<1x1xf32>

func.func @model(%ones: tensor<1x4xi32>, %pair: tensor<1x2xi32>, %square: tensor<1x2xi32>,
                 %weights: tensor<1x2xf32>, %three: tensor<1x3xi32>) -> (!sum, !sum, !sum, !sum) {
  // The constants 2^24 and 1, and then a row with code 1, scale 1 and bias 1.
  %fused = qkit.constant dense<[[0, 0, 0, 0, 0, 0, 0, 128, 75],
                                [0, 0, 0, 0, 0, 0, 0, 128, 63],
                                [1, 0, 0, 128, 63, 0, 0, 128, 63]]> : tensor<3x9xui8>
  // Each 1 is lost on its own.
  // CHECK: output0: float32[1, 1] = 16777216
  %0 = qkit.gather_reduce %fused, %ones {bits = 8} : (tensor<3x9xui8>, tensor<1x4xi32>) -> !sum
  // So are the bias and the code of one row.
  // CHECK: output1: float32[1, 1] = 16777216
  %1 = qkit.gather_reduce %fused, %pair {bits = 8} : (tensor<3x9xui8>, tensor<1x2xi32>) -> !sum

  %floats = qkit.constant dense<[[-16785408.0], [4097.0], [5.0], [0.0]]> : tensor<4x1xf32>
  // 4097^2 is 16785409, which is not rounded before it is added.
  // CHECK: output2: float32[1, 1] = 1
  %2 = qkit.gather_reduce %floats, %square, %weights
      : (tensor<4x1xf32>, tensor<1x2xi32>, tensor<1x2xf32>) -> !sum
  // 5 * (1 / 3). A division would give 1.6666666.
  // CHECK: output3: float32[1, 1] = 1.6666667
  %3 = qkit.gather_reduce %floats, %three {pooling = #qkit.pooling<mean>}
      : (tensor<4x1xf32>, tensor<1x3xi32>) -> !sum
  return %0, %1, %2, %3 : !sum, !sum, !sum, !sum
}
