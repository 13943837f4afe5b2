// DEFINE: %{run} = qkit-run %s --input 2x4=0.3,0.3,0.3,0.3,1000.30,1000.31,1000.32,1000.33 \
// DEFINE:   --input 2x2=0,-0,-0,0 --input 1x2=0,1e-8
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

func.func @model(%narrow: tensor<2x4xf32>, %zeros: tensor<2x2xf32>, %tiny: tensor<1x2xf32>)
    -> (tensor<2x6xui8>, tensor<2x10xui8>, tensor<1x10xui8>, tensor<1x5xui8>) {
  // Each minimum rounds up past the maximum, so the scale is negative. These are PyTorch's bytes.
  // CHECK: output0: uint8[2, 6] = 255 255 55 128 205 52  255 255 205 161 209 99
  %0 = qkit.rowwise_quantize %narrow {bits = 4} : (tensor<2x4xf32>) -> tensor<2x6xui8>
  // The bias is -0, whichever zero comes first.
  // CHECK: output1: uint8[2, 10] = 0 0 0 0 0 0 0 0 0 128  0 0 0 0 0 0 0 0 0 128
  %1 = qkit.rowwise_quantize %zeros {bits = 8} : (tensor<2x2xf32>) -> tensor<2x10xui8>
  // The 1e-8 doubles this range for the codes, but not for the scale.
  // CHECK: output2: uint8[1, 10] = 0 128 240 120 44 46 0 0 0 0
  %2 = qkit.rowwise_quantize %tiny {bits = 8} : (tensor<1x2xf32>) -> tensor<1x10xui8>
  // A scale that rounds to 0 becomes 1.
  // CHECK: output3: uint8[1, 5] = 0 0 60 0 0
  %3 = qkit.rowwise_quantize %tiny {bits = 4} : (tensor<1x2xf32>) -> tensor<1x5xui8>
  return %0, %1, %2, %3 : tensor<2x6xui8>, tensor<2x10xui8>, tensor<1x10xui8>, tensor<1x5xui8>
}
