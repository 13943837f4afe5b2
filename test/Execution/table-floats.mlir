// Rows that no packer writes still give the same bits on every target.
// DEFINE: %{run} = qkit-run %s --input 1x6=-0,6e-8,65504,inf,-inf,-nan --input 1x2=0 \
// DEFINE:   --input 3x5=16,0,124,0,0,241,1,0,0,0,241,255,123,0,0
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

func.func @model(%halves: tensor<1x6xf16>, %twice: tensor<1x2xi32>, %fused: tensor<3x5xui8>)
    -> (tensor<1x6xf32>, tensor<3x2xf32>, tensor<3x2xf16>) {
  // A sum starts from +0, and has the range of f32.
  // CHECK: output0: float32[1, 6] = 0 1.1920929e-07 131008 inf -inf nan
  %0 = qkit.gather_reduce %halves, %twice : (tensor<1x6xf16>, tensor<1x2xi32>) -> tensor<1x6xf32>
  // The codes 0 1 with an infinite scale, then 1 15 with the least and the greatest finite one.
  // CHECK: output1: float32[3, 2] = nan inf  5.9604645e-08 8.940697e-07  65504 982560
  %1 = qkit.rowwise_dequantize %fused {bits = 4} : (tensor<3x5xui8>) -> tensor<3x2xf32>
  // CHECK: output2: float16[3, 2] = nan inf  5.9604645e-08 8.940697e-07  65504 inf
  %2 = qkit.rowwise_dequantize %fused {bits = 4} : (tensor<3x5xui8>) -> tensor<3x2xf16>
  return %0, %1, %2 : tensor<1x6xf32>, tensor<3x2xf32>, tensor<3x2xf16>
}
