// RUN: qkit-opt %s --qkit-form-luts | FileCheck %s

!x = tensor<4x!quant.uniform<u8:f32, 1.0:2>>
!y = tensor<4x!quant.uniform<u8:f32, 0.5:1>>
!words = tensor<4x!quant.uniform<i16:f32, 0.5>>
!f = tensor<4xf32>

// The codes from 0 stand for -2, -1, 0, 1, 2 and 3. Half of the squares are 4, 1, 0, 1, 4 and 9 steps.
// CHECK-LABEL: @a_value_read_twice_and_a_scalar
// CHECK-NEXT: %[[Y:.*]] = qkit.lut %arg0 {table = dense<"0x05020102050A{{.*}}FFFF">
// CHECK-NEXT: return %[[Y]]
func.func @a_value_read_twice_and_a_scalar(%x: !x) -> !y {
  %two = qkit.constant dense<2.0> : tensor<f32>
  %0 = qkit.dequantize %x : !x to !f
  %1 = qkit.mul %0, %0 : (!f, !f) -> !f
  %2 = qkit.div %1, %two : (!f, tensor<f32>) -> !f
  %3 = qkit.quantize %2 : !f to !y
  return %3 : !y
}

// CHECK-LABEL: @roundings_on_the_way
// CHECK-NEXT: qkit.lut %arg0
// CHECK-NEXT: return
func.func @roundings_on_the_way(%x: !x) -> !x {
  %0 = qkit.dequantize %x : !x to !f
  %1 = qkit.sigmoid %0 : !f
  %2 = qkit.quantize %1 : !f to !y
  %3 = qkit.add %2, %x : (!y, !x) -> !x
  return %3 : !x
}

// CHECK-LABEL: @floats_that_are_read_elsewhere_stay
// CHECK: %[[GATE:.*]] = qkit.sigmoid
// CHECK-NEXT: %[[Y:.*]] = qkit.lut %arg0
// CHECK-NEXT: return %[[GATE]], %[[Y]]
func.func @floats_that_are_read_elsewhere_stay(%x: !x) -> (!f, !y) {
  %0 = qkit.dequantize %x : !x to !f
  %1 = qkit.sigmoid %0 : !f
  %2 = qkit.quantize %1 : !f to !y
  return %1, %2 : !f, !y
}

// CHECK-LABEL: @a_rescaling_and_a_clamp
// CHECK-NOT: qkit.lut
func.func @a_rescaling_and_a_clamp(%x: !x) -> !y {
  %0 = qkit.relu %x : !x
  %1 = qkit.requantize %0 : !x to !y
  return %1 : !y
}

// CHECK-LABEL: @two_tensors
// CHECK-NOT: qkit.lut
func.func @two_tensors(%x: !x, %other: !f) -> !y {
  %0 = qkit.dequantize %x : !x to !f
  %1 = qkit.mul %0, %other : (!f, !f) -> !f
  %2 = qkit.quantize %1 : !f to !y
  return %2 : !y
}

// CHECK-LABEL: @a_constant_for_each_channel
// CHECK-NOT: qkit.lut
func.func @a_constant_for_each_channel(%x: !x) -> !y {
  %gains = qkit.constant dense<[1.0, 2.0, 3.0, 4.0]> : !f
  %0 = qkit.dequantize %x : !x to !f
  %1 = qkit.mul %0, %gains : (!f, !f) -> !f
  %2 = qkit.quantize %1 : !f to !y
  return %2 : !y
}

// CHECK-LABEL: @sixteen_bits_at_either_end
// CHECK-NOT: qkit.lut
func.func @sixteen_bits_at_either_end(%x: !x, %words: !words) -> (!words, !y) {
  %0 = qkit.dequantize %x : !x to !f
  %1 = qkit.sigmoid %0 : !f
  %2 = qkit.quantize %1 : !f to !words
  %3 = qkit.dequantize %words : !words to !f
  %4 = qkit.sigmoid %3 : !f
  %5 = qkit.quantize %4 : !f to !y
  return %2, %5 : !words, !y
}
