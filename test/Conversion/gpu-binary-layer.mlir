// Only the AND form of the 1-bit mma is native from sm_90 on.
// RUN: qkit-compile --target=cuda --emit=ptx %s -o - | FileCheck %s --implicit-check-not=xor.popc

// CHECK-LABEL: .entry binary_conv_{{[0-9]+}}(
// CHECK: cp.async.cg.shared.global
// CHECK: ldmatrix.sync.aligned
// CHECK: mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc
func.func @model(%x: tensor<?x4x4x128xf32>) -> tensor<?x4x4x32xi32> {
  %zero = qkit.constant dense<0.0> : tensor<f32>
  %w = qkit.constant dense<true> : tensor<32x3x3x128xi1>
  %0 = qkit.pack_bits %x, %zero : (tensor<?x4x4x128xf32>, tensor<f32>) -> tensor<?x4x4x128xi1>
  %1 = qkit.binary_conv %0, %w {levels = #qkit.levels<plus_minus_one>, pads = array<i64: 1, 1, 1, 1>}
      : (tensor<?x4x4x128xi1>, tensor<32x3x3x128xi1>) -> tensor<?x4x4x32xi32>
  return %1 : tensor<?x4x4x32xi32>
}
