// RUN: qkit-opt %s --qkit-fold-constants | FileCheck %s --check-prefixes=CHECK,ALL
// RUN: qkit-opt %s --qkit-fold-constants=keep-quantized | FileCheck %s --check-prefixes=CHECK,KEEP

!u8 = !quant.uniform<u8:f32, 1.0:3>
// KEEP: ![[COLUMNS:per_axis[0-9]*]] = !quant.uniform<i8:f32:1, {5.000000e-01,2.000000e+00:1}>
!rows = !quant.uniform<i8:f32:0, {0.5, 2.0:1}>

// CHECK-LABEL: @chain
// CHECK-NEXT: qkit.constant dense<[3, 5, 3, 255]> : tensor<4xui8>
// CHECK-NEXT: return
func.func @chain() -> tensor<4x!u8> {
  %x = qkit.constant dense<[1.0, 3.0, -18.0, 600.0]> : tensor<4xf32>
  %half = qkit.constant dense<0.5> : tensor<f32>
  %0 = qkit.mul %x, %half : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  %1 = qkit.relu %0 : tensor<4xf32>
  %2 = qkit.quantize %1 : tensor<4xf32> to tensor<4x!u8>
  return %2 : tensor<4x!u8>
}

// CHECK-LABEL: @input_stops_folding
// CHECK-NEXT: %[[C:.*]] = qkit.constant dense<[0.000000e+00, 2.000000e+00]>
// CHECK-NEXT: qkit.add %arg0, %[[C]]
func.func @input_stops_folding(%x: tensor<2xf32>) -> tensor<2xf32> {
  %c = qkit.constant dense<[-1.0, 2.0]> : tensor<2xf32>
  %0 = qkit.relu %c : tensor<2xf32>
  %1 = qkit.add %x, %0 : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %1 : tensor<2xf32>
}

// CHECK-LABEL: @dequantized_weights
// ALL-NEXT: dense<{{..}}5.000000e-01, 4.000000e+00], [1.000000e+00, 6.000000e+00]]>
// KEEP-NEXT: dense<{{..}}1, 3], [2, 4]]> : tensor<2x2xi8> as tensor<2x2x![[COLUMNS]]>
// KEEP-NEXT: qkit.dequantize
// CHECK-NEXT: return
func.func @dequantized_weights() -> tensor<2x2xf32> {
  %codes = qkit.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi8> as tensor<2x2x!rows>
  %0 = qkit.dequantize %codes : tensor<2x2x!rows> to tensor<2x2xf32>
  %1 = qkit.transpose %0 {permutation = array<i64: 1, 0>} : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return %1 : tensor<2x2xf32>
}

// Flat codes would have no axis for the scales.
// CHECK-LABEL: @per_axis_reshape
// ALL-NEXT: dense<[5.000000e-01, 1.000000e+00, 4.000000e+00, 6.000000e+00]>
// KEEP: qkit.dequantize
// KEEP-NEXT: qkit.reshape
func.func @per_axis_reshape() -> tensor<4xf32> {
  %codes = qkit.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi8> as tensor<2x2x!rows>
  %0 = qkit.dequantize %codes : tensor<2x2x!rows> to tensor<2x2xf32>
  %1 = qkit.reshape %0 {shape = array<i64: 4>} : (tensor<2x2xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @large_result_is_a_blob
// CHECK-NEXT: qkit.constant dense_resource<{{.*}}> : tensor<65xf32>
func.func @large_result_is_a_blob() -> tensor<65xf32> {
  %c = qkit.constant dense<1.0> : tensor<65xf32>
  %0 = qkit.add %c, %c : (tensor<65xf32>, tensor<65xf32>) -> tensor<65xf32>
  return %0 : tensor<65xf32>
}

// CHECK-LABEL: @minimum_and_sigmoid
// CHECK-NEXT: qkit.constant dense<[5.000000e-01, 1.000000e+00]>
// CHECK-NEXT: return
func.func @minimum_and_sigmoid() -> tensor<2xf32> {
  %x = qkit.constant dense<[3.0, 50.0]> : tensor<2xf32>
  %limits = qkit.constant dense<[0.0, 60.0]> : tensor<2xf32>
  %0 = qkit.minimum %x, %limits : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %1 = qkit.sigmoid %0 : tensor<2xf32>
  return %1 : tensor<2xf32>
}

// CHECK-LABEL: @dequantized_table
// ALL-NEXT: dense<{{..}}1.200000e+01, 1.400000e+01]]>
// KEEP: qkit.rowwise_dequantize
func.func @dequantized_table() -> tensor<1x2xf32> {
  %rows = qkit.constant dense<[[33, 0, 64, 0, 73]]> : tensor<1x5xui8>
  %0 = qkit.rowwise_dequantize %rows {bits = 4} : (tensor<1x5xui8>) -> tensor<1x2xf32>
  return %0 : tensor<1x2xf32>
}
