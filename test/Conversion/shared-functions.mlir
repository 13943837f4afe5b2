// Weights, scales and zero points are data, so layers of one shape share a function.
// RUN: qkit-opt %s --qkit-to-llvm=target=avx2 \
// RUN:   | FileCheck %s '--implicit-check-not=llvm.func internal @matmul'

!a = !quant.uniform<u8:f32, 0.5:3>
!b = !quant.uniform<u8:f32, 0.75:100>
!c = !quant.uniform<u8:f32, 3.0:7>
!w = !quant.uniform<i8:f32, 0.25>

// CHECK: llvm.func internal @matmul_1(
// CHECK: llvm.func internal @matmul_3(
// CHECK: llvm.func @qkit_main(
func.func @model(%x: tensor<4x16x!a>) -> tensor<4x16xf32> {
  %ones = qkit.constant dense<1> : tensor<16x16xi8> as tensor<16x16x!w>
  %twos = qkit.constant dense<2> : tensor<16x16xi8> as tensor<16x16x!w>
  %b = qkit.constant dense<0> : tensor<16xi32>
  %0 = qkit.matmul %x, %ones, %b
      : (tensor<4x16x!a>, tensor<16x16x!w>, tensor<16xi32>) -> tensor<4x16x!b>
  %1 = qkit.matmul %0, %twos, %b
      : (tensor<4x16x!b>, tensor<16x16x!w>, tensor<16xi32>) -> tensor<4x16x!c>
  // Only this one, which writes floats, needs other code.
  %2 = qkit.matmul %1, %twos, %b
      : (tensor<4x16x!c>, tensor<16x16x!w>, tensor<16xi32>) -> tensor<4x16xf32>
  return %2 : tensor<4x16xf32>
}
