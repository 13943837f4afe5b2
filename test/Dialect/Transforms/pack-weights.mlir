// RUN: qkit-opt %s --qkit-pack-weights | FileCheck %s
// RUN: qkit-opt %s --qkit-pack-weights --qkit-unpack-weights=target=generic | FileCheck %s
// RUN: qkit-opt %s --qkit-pack-weights --qkit-unpack-weights=target=cuda | FileCheck %s --check-prefix=GPU

!x = tensor<?x32x!quant.uniform<u8:f32, 0.5>>
!w = tensor<32x16x!quant.uniform<i8:f32, 0.5>>

// CHECK-LABEL: @a_factor_times_nibbles
// CHECK: %[[W:.*]] = qkit.unpack {{.*}} : (tensor<1x1x4x64xui8>, tensor<1x1x16xi8>)
// CHECK-NEXT: qkit.matmul %arg0, %[[W]]
// GPU-LABEL: @a_factor_times_nibbles
// GPU: qkit.constant dense<35> : tensor<32x16xi8>
// GPU-NOT: qkit.unpack
func.func @a_factor_times_nibbles(%x: !x) -> tensor<?x16xf32> {
  %w = qkit.constant dense<35> : tensor<32x16xi8> as !w
  %b = qkit.constant dense<0> : tensor<16xi32>
  %y = qkit.matmul %x, %w, %b : (!x, !w, tensor<16xi32>) -> tensor<?x16xf32>
  return %y : tensor<?x16xf32>
}

// CHECK-LABEL: @a_sum_that_could_pass_32_bits
// CHECK-NOT: qkit.unpack
func.func @a_sum_that_could_pass_32_bits(%x: !x) -> tensor<?x16xf32> {
  %w = qkit.constant dense<35> : tensor<32x16xi8> as !w
  %b = qkit.constant dense<2147483000> : tensor<16xi32>
  %y = qkit.matmul %x, %w, %b : (!x, !w, tensor<16xi32>) -> tensor<?x16xf32>
  return %y : tensor<?x16xf32>
}
