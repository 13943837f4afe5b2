// DEFINE: %{run} = qkit-run %s --input 1x2x2=1,2,3,4
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

// The gains are [4 / 2, -2 / 4].
// CHECK: output0: float32[1, 2, 2] = 10 12 21 20.5
func.func @model(%x: tensor<1x2x2xf32>) -> tensor<1x2x2xf32> {
  %scale = qkit.constant dense<[4.0, -2.0]> : tensor<2xf32>
  %offset = qkit.constant dense<[10.0, 20.0]> : tensor<2xf32>
  %mean = qkit.constant dense<[1.0, 5.0]> : tensor<2xf32>
  %variance = qkit.constant dense<[3.0, 15.0]> : tensor<2xf32>
  %0 = qkit.batch_norm %x, %scale, %offset, %mean, %variance {epsilon = 1.0 : f32}
      : (tensor<1x2x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>)
      -> tensor<1x2x2xf32>
  return %0 : tensor<1x2x2xf32>
}
