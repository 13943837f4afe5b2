// DEFINE: %{run} = qkit-run %s --input 1x3x3x1=11,12,13,14,15,16,17,18,19 --input 1x2x2x1=1,1,2,255
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

!in = !quant.uniform<u8:f32, 0.5:10>
!w = !quant.uniform<i8:f32, 0.25>
!out = !quant.uniform<u8:f32, 0.5:100>
!skip = !quant.uniform<u8:f32, 0.25>

// Padding reads as the zero point, so the sums are [14, 28, 46, 87], in units of 1/8.
func.func @model(%x: tensor<1x3x3x1x!in>, %r: tensor<1x2x2x1x!skip>)
    -> (tensor<1x2x2x1xf32>, tensor<1x2x2x1x!out>, tensor<1x2x2x1x!out>, tensor<1x2x2x1x!out>) {
  %w = qkit.constant dense<[[[[1], [2]], [[3], [4]]]]> : tensor<1x2x2x1xi8> as tensor<1x2x2x1x!w>
  %b = qkit.constant dense<10> : tensor<1xi32>
  // CHECK: output0: float32[1, 2, 2, 1] = 1.75 3.5 5.75 10.875
  %0 = qkit.conv %x, %w, %b {pads = array<i64: 1, 1, 0, 0>, strides = array<i64: 2, 2>}
      : (tensor<1x3x3x1x!in>, tensor<1x2x2x1x!w>, tensor<1xi32>) -> tensor<1x2x2x1xf32>
  // CHECK: output1: uint8[1, 2, 2, 1] = 104 107 112 122
  %1 = qkit.conv %x, %w, %b {pads = array<i64: 1, 1, 0, 0>, strides = array<i64: 2, 2>}
      : (tensor<1x3x3x1x!in>, tensor<1x2x2x1x!w>, tensor<1xi32>) -> tensor<1x2x2x1x!out>
  // A residual is rounded once, from [4, 7.5, 12.5, 149.25].
  // CHECK: output2: uint8[1, 2, 2, 1] = 104 108 112 249
  %2 = qkit.conv %x, %w, %b, %r {pads = array<i64: 1, 1, 0, 0>, strides = array<i64: 2, 2>}
      : (tensor<1x3x3x1x!in>, tensor<1x2x2x1x!w>, tensor<1xi32>, tensor<1x2x2x1x!skip>)
      -> tensor<1x2x2x1x!out>
  // An addition rounds again, from [4.5, 7.5, 13, 149.5], even where it is fused.
  // CHECK: output3: uint8[1, 2, 2, 1] = 104 108 113 250
  %rounded = qkit.conv %x, %w, %b {pads = array<i64: 1, 1, 0, 0>, strides = array<i64: 2, 2>}
      : (tensor<1x3x3x1x!in>, tensor<1x2x2x1x!w>, tensor<1xi32>) -> tensor<1x2x2x1x!out>
  %3 = qkit.add %rounded, %r : (tensor<1x2x2x1x!out>, tensor<1x2x2x1x!skip>) -> tensor<1x2x2x1x!out>
  return %0, %1, %2, %3
      : tensor<1x2x2x1xf32>, tensor<1x2x2x1x!out>, tensor<1x2x2x1x!out>, tensor<1x2x2x1x!out>
}
