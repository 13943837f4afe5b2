// RUN: qkit-opt %s --qkit-simplify-moves --mlir-print-local-scope | FileCheck %s

!rows = !quant.uniform<u8:f32:0, {0.5:10, 0.25:20}>

// After the first reshape, the scales lie along the second axis. Padding gets the zero point.
// CHECK-LABEL: @scales_follow_their_codes
// CHECK-NEXT: qkit.constant dense<{{\[\[}}20, 3, 4], [10, 1, 2], [20, 3, 4]]>
// CHECK-SAME: u8:f32:0, {2.500000e-01:20,5.000000e-01:10,2.500000e-01:20}
// CHECK-NEXT: qkit.dequantize
// CHECK-NEXT: return
func.func @scales_follow_their_codes() -> tensor<3x3xf32> {
  %codes = qkit.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xui8> as tensor<2x2x!rows>
  %0 = qkit.dequantize %codes : tensor<2x2x!rows> to tensor<2x2xf32>
  %1 = qkit.reshape %0 {shape = array<i64: 1, 2, 2>} : (tensor<2x2xf32>) -> tensor<1x2x2xf32>
  %2 = qkit.take %1 {axis = 1, indices = array<i64: 1, 0, 1>} : (tensor<1x2x2xf32>) -> tensor<1x3x2xf32>
  %3 = qkit.pad %2 {axis = 2, pads = array<i64: 1, 0>} : (tensor<1x3x2xf32>) -> tensor<1x3x3xf32>
  %4 = qkit.reshape %3 {shape = array<i64: 3, 3>} : (tensor<1x3x3xf32>) -> tensor<3x3xf32>
  return %4 : tensor<3x3xf32>
}

// CHECK-LABEL: @scales_along_two_axes_give_floats
// CHECK-NEXT: qkit.constant dense<{{\[\[}}1.000000e+00, 2.000000e+00], [3.000000e+00, 2.500000e-01], [5.000000e-01, 7.500000e-01]]>
// CHECK-NEXT: return
func.func @scales_along_two_axes_give_floats() -> tensor<3x2xf32> {
  %codes = qkit.constant dense<[[12, 14, 16], [21, 22, 23]]> : tensor<2x3xui8> as tensor<2x3x!rows>
  %0 = qkit.dequantize %codes : tensor<2x3x!rows> to tensor<2x3xf32>
  %1 = qkit.reshape %0 {shape = array<i64: 3, 2>} : (tensor<2x3xf32>) -> tensor<3x2xf32>
  return %1 : tensor<3x2xf32>
}
