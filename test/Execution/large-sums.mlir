// A sum that wrapped would change its sign, and one that saturated would stop at 2^31.
// DEFINE: %{run} = qkit-run %s --input 1x2=255 --input 1x131072=255
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

!u8 = !quant.uniform<u8:f32, 1.0>
!s8 = !quant.uniform<i8:f32, 1.0>

func.func @model(%x: tensor<1x2x!u8>, %long: tensor<1x131072x!u8>)
    -> (tensor<1x2xf32>, tensor<1x2xf32>, tensor<1x2xf32>, tensor<1x1xf32>) {
  // The products add up to 32640 and -32640.
  %w = qkit.constant dense<[[127, -127], [1, -1]]> : tensor<2x2xi8> as tensor<2x2x!s8>
  // 2^31 - 1 and its negation, which round to powers of two.
  // CHECK: output0: float32[1, 2] = 2147483648 -2147483648
  %fits = qkit.constant dense<[2147451007, -2147451007]> : tensor<2xi32>
  %0 = qkit.matmul %x, %w, %fits
      : (tensor<1x2x!u8>, tensor<2x2x!s8>, tensor<2xi32>) -> tensor<1x2xf32>
  // 2^31 and -2^31 - 1.
  // CHECK: output1: float32[1, 2] = 2147483648 -2147483648
  %past = qkit.constant dense<[2147451008, -2147451009]> : tensor<2xi32>
  %1 = qkit.matmul %x, %w, %past
      : (tensor<1x2x!u8>, tensor<2x2x!s8>, tensor<2xi32>) -> tensor<1x2xf32>
  // 2^31 + 32639 rounds down to 127 steps of 256, and -2^31 - 32640 is a tie.
  // CHECK: output2: float32[1, 2] = 2147516160 -2147516416
  %extreme = qkit.constant dense<[2147483647, -2147483648]> : tensor<2xi32>
  %2 = qkit.matmul %x, %w, %extreme
      : (tensor<1x2x!u8>, tensor<2x2x!s8>, tensor<2xi32>) -> tensor<1x2xf32>

  // 2^17 * 255 * -128.
  // CHECK: output3: float32[1, 1] = -4278190080
  %deep = qkit.constant dense<-128> : tensor<131072x1xi8> as tensor<131072x1x!s8>
  %zero = qkit.constant dense<0> : tensor<1xi32>
  %3 = qkit.matmul %long, %deep, %zero
      : (tensor<1x131072x!u8>, tensor<131072x1x!s8>, tensor<1xi32>) -> tensor<1x1xf32>
  return %0, %1, %2, %3 : tensor<1x2xf32>, tensor<1x2xf32>, tensor<1x2xf32>, tensor<1x1xf32>
}
