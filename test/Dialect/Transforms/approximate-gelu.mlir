// RUN: qkit-opt %s --qkit-approximate-gelu | FileCheck %s

!x = tensor<4xf32>
!f = tensor<f32>
!bytes = tensor<4x!quant.uniform<u8:f32, 0.5>>
!words = tensor<4x!quant.uniform<i16:f32, 0.5>>

// CHECK-LABEL: @only_before_bytes
// CHECK: %[[ERF:.*]] = qkit.math {{.*}}<erf>
// CHECK: %[[GELU:.*]] = qkit.math %arg0 {function = #qkit.function<rough_gelu>}
// CHECK-NEXT: qkit.quantize %[[GELU]] {{.*}}<u8
// CHECK-NOT: rough_gelu
// CHECK: qkit.quantize {{.*}}<i16
func.func @only_before_bytes(%x: !x) -> (!bytes, !words) {
  %root = qkit.constant dense<1.41421354> : !f
  %one = qkit.constant dense<1.0> : !f
  %half = qkit.constant dense<0.5> : !f
  %0 = qkit.div %x, %root : (!x, !f) -> !x
  %1 = qkit.math %0 {function = #qkit.function<erf>} : !x
  %gate = qkit.add %1, %one : (!x, !f) -> !x
  %2 = qkit.mul %x, %gate : (!x, !x) -> !x
  %3 = qkit.mul %2, %half : (!x, !f) -> !x
  %bytes = qkit.quantize %3 : !x to !bytes
  %4 = qkit.mul %gate, %x : (!x, !x) -> !x
  %words = qkit.quantize %4 : !x to !words
  return %bytes, %words : !bytes, !words
}
