// DEFINE: %{run} = qkit-run %s --input 2x1x2=1,2,3,4 --input 1x2x2=1,10,100,1000 --input 1x2=12,7 \
// DEFINE:   --input 2x2=11,13,10,11
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

!u8 = !quant.uniform<u8:f32, 0.5:10>

func.func @model(%a: tensor<2x1x2xf32>, %b: tensor<1x2x2xf32>, %p: tensor<1x2x!u8>,
    %q: tensor<2x2x!u8>)
    -> (tensor<2x1x2xf32>, tensor<1x2xf32>, tensor<1x2x!u8>) {
  // CHECK: output0: float32[2, 1, 2] = 201 2010 403 4030
  %0 = qkit.batch_matmul %a, %b : (tensor<2x1x2xf32>, tensor<1x2x2xf32>) -> tensor<2x1x2xf32>
  // The sums are 2 and 3.
  // CHECK: output1: float32[1, 2] = 0.5 0.75
  %1 = qkit.batch_matmul %p, %q : (tensor<1x2x!u8>, tensor<2x2x!u8>) -> tensor<1x2xf32>
  // CHECK: output2: uint8[1, 2] = 11 12
  %2 = qkit.batch_matmul %p, %q : (tensor<1x2x!u8>, tensor<2x2x!u8>) -> tensor<1x2x!u8>
  return %0, %1, %2
      : tensor<2x1x2xf32>, tensor<1x2xf32>, tensor<1x2x!u8>
}
