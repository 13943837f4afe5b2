// Kernels that are joined by a ring have one time, and integer layers a ceiling of their own.
// RUN: qkit-run %s --threads=1 --profile | FileCheck %s

!u8 = !quant.uniform<u8:f32, 0.5>
!s8 = !quant.uniform<i8:f32, 0.25>

// CHECK: {{[0-9]+%}} conv>max_pool {{.*}} [1, 128, 128, 16]
// CHECK-NEXT: in all
// CHECK-NEXT: ceiling of the plain int8 loop, measured here: {{[0-9.]+}} GMAC/s
func.func @model(%x: tensor<1x256x256x1x!u8>) -> tensor<1x128x128x16x!u8> {
  %w = qkit.constant dense<1> : tensor<16x1x1x1xi8> as tensor<16x1x1x1x!s8>
  %b = qkit.constant dense<0> : tensor<16xi32>
  %0 = qkit.conv %x, %w, %b
      : (tensor<1x256x256x1x!u8>, tensor<16x1x1x1x!s8>, tensor<16xi32>) -> tensor<1x256x256x16x!u8>
  %1 = qkit.max_pool %0 {kernel = array<i64: 2, 2>, strides = array<i64: 2, 2>}
      : (tensor<1x256x256x16x!u8>) -> tensor<1x128x128x16x!u8>
  return %1 : tensor<1x128x128x16x!u8>
}
