// DEFINE: %{run} = qkit-run %s --input 1x3x3x33=1 --input 1x3x3x1=1,0,1,1,1,0,0,0,1
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}
// RUN: %{run} --target=avx512-vnni --portable --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=neon-dot --portable --check | FileCheck %s --match-full-lines

#signs = #qkit.levels<plus_minus_one>
#ones = #qkit.levels<zero_one>
!deep = tensor<1x3x3x33xi1>
!image = tensor<1x3x3x1xi1>
!filter = tensor<1x2x2x1xi1>

func.func @model(%full: tensor<1x3x3x33xf32>, %x: tensor<1x3x3x1xf32>)
    -> (tensor<1x3x3x1xi32>, tensor<1x3x3x1xf32>, tensor<1x2x2x1xi32>, tensor<1x2x2x1xi32>,
        tensor<1x2x2x1xi32>, tensor<1x1x1x1xi32>) {
  %zero = qkit.constant dense<0.0> : tensor<f32>

  // Padding counts for nothing, and nor do the spare bits beside 33 channels.
  %plus = qkit.constant dense<true> : !deep
  %minus = qkit.constant dense<false> : !deep
  %set = qkit.pack_bits %full, %zero : (tensor<1x3x3x33xf32>, tensor<f32>) -> !deep
  // CHECK: output0: int32[1, 3, 3, 1] = 132 198 132  198 297 198  132 198 132
  %0 = qkit.binary_conv %set, %plus {levels = #signs, pads = array<i64: 1, 1, 1, 1>}
      : (!deep, !deep) -> tensor<1x3x3x1xi32>
  // CHECK: output1: float32[1, 3, 3, 1] = -132 -198 -132  -198 -297 -198  -132 -198 -132
  %1 = qkit.binary_conv %set, %minus {levels = #ones, pads = array<i64: 1, 1, 1, 1>}
      : (!deep, !deep) -> tensor<1x3x3x1xf32>

  // The image is 1 0 1 and the filter + -
  //              1 1 0                + +
  //              0 0 1
  %w = qkit.constant dense<[[[[true], [false]], [[true], [true]]]]> : !filter
  %bits = qkit.pack_bits %x, %zero : (tensor<1x3x3x1xf32>, tensor<f32>) -> !image
  // CHECK: output2: int32[1, 2, 2, 1] = 3 0 0 2
  %2 = qkit.binary_conv %bits, %w {levels = #ones} : (!image, !filter) -> tensor<1x2x2x1xi32>
  // CHECK: output3: int32[1, 2, 2, 1] = 4 -2 -2 2
  %3 = qkit.binary_conv %bits, %w {levels = #signs} : (!image, !filter) -> tensor<1x2x2x1xi32>
  // CHECK: output4: int32[1, 2, 2, 1] = 1 0 -2 2
  %4 = qkit.binary_conv %bits, %w
      {levels = #signs, pads = array<i64: 1, 1, 0, 0>, strides = array<i64: 2, 2>}
      : (!image, !filter) -> tensor<1x2x2x1xi32>
  // CHECK: output5: int32[1, 1, 1, 1] = 1
  %5 = qkit.binary_conv %bits, %w {levels = #ones, dilations = array<i64: 2, 2>}
      : (!image, !filter) -> tensor<1x1x1x1xi32>
  return %0, %1, %2, %3, %4, %5 : tensor<1x3x3x1xi32>, tensor<1x3x3x1xf32>, tensor<1x2x2x1xi32>,
                                  tensor<1x2x2x1xi32>, tensor<1x2x2x1xi32>, tensor<1x1x1x1xi32>
}
