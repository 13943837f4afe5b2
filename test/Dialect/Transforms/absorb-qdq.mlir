// RUN: qkit-opt %s --qkit-absorb-qdq | FileCheck %s

!u8 = !quant.uniform<u8:f32, 0.5:10>
!other = !quant.uniform<u8:f32, 0.25:3>
!s8 = !quant.uniform<i8:f32, 0.25>
!columns = !quant.uniform<i8:f32:1, {0.25, 2.0}>
!rows = !quant.uniform<i8:f32:0, {0.25, 2.0}>

// CHECK-LABEL: @requantize
// CHECK-NEXT: qkit.requantize %arg0
// CHECK-NEXT: return
func.func @requantize(%x: tensor<4x!u8>) -> tensor<4x!other> {
  %0 = qkit.dequantize %x : tensor<4x!u8> to tensor<4xf32>
  %1 = qkit.quantize %0 : tensor<4xf32> to tensor<4x!other>
  return %1 : tensor<4x!other>
}

// CHECK-LABEL: @dequantize_sinks
// CHECK-NEXT: qkit.relu %arg0
// CHECK-NEXT: qkit.max_pool
// CHECK-NEXT: qkit.dequantize
// CHECK-NEXT: qkit.clip {{.*}} : tensor<1x1x1x4xf32>
func.func @dequantize_sinks(%x: tensor<1x2x2x4x!u8>) -> tensor<1x1x1x4xf32> {
  %0 = qkit.dequantize %x : tensor<1x2x2x4x!u8> to tensor<1x2x2x4xf32>
  %1 = qkit.relu %0 : tensor<1x2x2x4xf32>
  %2 = qkit.max_pool %1 : (tensor<1x2x2x4xf32>) -> tensor<1x1x1x4xf32>
  // On codes, its bounds would be rounded.
  %3 = qkit.clip %2 {min = 0.1 : f32, max = 0.9 : f32} : tensor<1x1x1x4xf32>
  return %3 : tensor<1x1x1x4xf32>
}

// CHECK-LABEL: @quantize_rises
// CHECK-NEXT: qkit.quantize %arg0
// CHECK-NEXT: qkit.quantize %arg1
// CHECK-NEXT: qkit.concat
// CHECK-NEXT: return
func.func @quantize_rises(%x: tensor<2xf32>, %y: tensor<2xf32>) -> tensor<4x!u8> {
  %0 = qkit.concat %x, %y {axis = 0} : (tensor<2xf32>, tensor<2xf32>) -> tensor<4xf32>
  %1 = qkit.quantize %0 : tensor<4xf32> to tensor<4x!u8>
  return %1 : tensor<4x!u8>
}

// CHECK-LABEL: @concat_of_two_scales_stays
// CHECK: qkit.concat {{.*}} -> tensor<4xf32>
func.func @concat_of_two_scales_stays(%x: tensor<2x!u8>, %y: tensor<2x!other>) -> tensor<4xf32> {
  %0 = qkit.dequantize %x : tensor<2x!u8> to tensor<2xf32>
  %1 = qkit.dequantize %y : tensor<2x!other> to tensor<2xf32>
  %2 = qkit.concat %0, %1 {axis = 0} : (tensor<2xf32>, tensor<2xf32>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}

// The bias is in units of 0.5 * [0.25, 2], and its tie goes to even.
// CHECK-LABEL: @matmul
// CHECK: %[[B:.*]] = qkit.constant dense<[20, 2]> : tensor<2xi32>
// CHECK: qkit.matmul %arg0, %{{.*}}, %[[B]] {{.*}} -> tensor<1x2x!quant.uniform<u8:f32, 2.5
// CHECK-NEXT: return
func.func @matmul(%x: tensor<1x2x!u8>, %w: tensor<2x2x!columns>) -> tensor<1x2x!other> {
  %b = qkit.constant dense<2.5> : tensor<2xf32>
  %0 = qkit.dequantize %x : tensor<1x2x!u8> to tensor<1x2xf32>
  %1 = qkit.dequantize %w : tensor<2x2x!columns> to tensor<2x2xf32>
  %2 = qkit.matmul %0, %1, %b : (tensor<1x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  %3 = qkit.quantize %2 : tensor<1x2xf32> to tensor<1x2x!other>
  return %3 : tensor<1x2x!other>
}

// CHECK-LABEL: @scales_on_rows_stay
// CHECK: qkit.matmul {{.*}} : (tensor<1x2xf32>, tensor<2x2xf32>, tensor<2xf32>)
func.func @scales_on_rows_stay(%x: tensor<1x2x!u8>, %w: tensor<2x2x!rows>) -> tensor<1x2xf32> {
  %b = qkit.constant dense<0.0> : tensor<2xf32>
  %0 = qkit.dequantize %x : tensor<1x2x!u8> to tensor<1x2xf32>
  %1 = qkit.dequantize %w : tensor<2x2x!rows> to tensor<2x2xf32>
  %2 = qkit.matmul %0, %1, %b : (tensor<1x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  return %2 : tensor<1x2xf32>
}

// 2^28 is 2^31 units.
// CHECK-LABEL: @bias_past_32_bits
// CHECK: %[[B:.*]] = qkit.constant dense<2147483648> : tensor<2xi64>
// CHECK: qkit.matmul %arg0, %arg1, %[[B]]
func.func @bias_past_32_bits(%x: tensor<1x2x!u8>, %w: tensor<2x2x!s8>) -> tensor<1x2xf32> {
  %b = qkit.constant dense<268435456.0> : tensor<2xf32>
  %0 = qkit.dequantize %x : tensor<1x2x!u8> to tensor<1x2xf32>
  %1 = qkit.dequantize %w : tensor<2x2x!s8> to tensor<2x2xf32>
  %2 = qkit.matmul %0, %1, %b : (tensor<1x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  return %2 : tensor<1x2xf32>
}

// CHECK-LABEL: @residual
// CHECK: qkit.conv %arg0, %arg1, %{{.*}}, %arg0 :
// CHECK-NEXT: return
func.func @residual(%x: tensor<1x2x2x2x!u8>, %w: tensor<2x1x1x2x!s8>) -> tensor<1x2x2x2x!other> {
  %b = qkit.constant dense<0.0> : tensor<2xf32>
  %0 = qkit.dequantize %x : tensor<1x2x2x2x!u8> to tensor<1x2x2x2xf32>
  %1 = qkit.dequantize %w : tensor<2x1x1x2x!s8> to tensor<2x1x1x2xf32>
  %2 = qkit.conv %0, %1, %b
      : (tensor<1x2x2x2xf32>, tensor<2x1x1x2xf32>, tensor<2xf32>) -> tensor<1x2x2x2xf32>
  %3 = qkit.add %0, %2 : (tensor<1x2x2x2xf32>, tensor<1x2x2x2xf32>) -> tensor<1x2x2x2xf32>
  %4 = qkit.quantize %3 : tensor<1x2x2x2xf32> to tensor<1x2x2x2x!other>
  return %4 : tensor<1x2x2x2x!other>
}

// CHECK-LABEL: @rounded_conv_takes_no_residual
// CHECK: %[[CONV:.*]] = qkit.conv %arg0, %arg1, %arg2 :
// CHECK-NEXT: qkit.add %arg0, %[[CONV]] {{.*}} -> tensor<1x2x2x2x!quant
// CHECK-NEXT: return
func.func @rounded_conv_takes_no_residual(%x: tensor<1x2x2x2x!u8>, %w: tensor<2x1x1x2x!s8>,
    %b: tensor<2xi32>) -> tensor<1x2x2x2x!other> {
  %0 = qkit.conv %x, %w, %b
      : (tensor<1x2x2x2x!u8>, tensor<2x1x1x2x!s8>, tensor<2xi32>) -> tensor<1x2x2x2x!u8>
  %1 = qkit.dequantize %x : tensor<1x2x2x2x!u8> to tensor<1x2x2x2xf32>
  %2 = qkit.dequantize %0 : tensor<1x2x2x2x!u8> to tensor<1x2x2x2xf32>
  %3 = qkit.add %1, %2 : (tensor<1x2x2x2xf32>, tensor<1x2x2x2xf32>) -> tensor<1x2x2x2xf32>
  %4 = qkit.quantize %3 : tensor<1x2x2x2xf32> to tensor<1x2x2x2x!other>
  return %4 : tensor<1x2x2x2x!other>
}

// CHECK-LABEL: @average_and_softmax
// CHECK-NEXT: qkit.avg_pool %arg0
// CHECK-NEXT: qkit.softmax
// CHECK-NEXT: return
func.func @average_and_softmax(%x: tensor<1x2x2x4x!u8>) -> tensor<1x1x1x4x!u8> {
  %0 = qkit.dequantize %x : tensor<1x2x2x4x!u8> to tensor<1x2x2x4xf32>
  %1 = qkit.avg_pool %0 : (tensor<1x2x2x4xf32>) -> tensor<1x1x1x4xf32>
  %2 = qkit.quantize %1 : tensor<1x1x1x4xf32> to tensor<1x1x1x4x!other>
  %3 = qkit.dequantize %2 : tensor<1x1x1x4x!other> to tensor<1x1x1x4xf32>
  %4 = qkit.softmax %3 {axis = 3} : (tensor<1x1x1x4xf32>) -> tensor<1x1x1x4xf32>
  %5 = qkit.quantize %4 : tensor<1x1x1x4xf32> to tensor<1x1x1x4x!u8>
  return %5 : tensor<1x1x1x4x!u8>
}

// CHECK-LABEL: @floats_that_are_returned_stay
// CHECK: %[[SUM:.*]] = qkit.add {{.*}} -> tensor<4xf32>
// CHECK-NEXT: qkit.quantize %[[SUM]]
func.func @floats_that_are_returned_stay(%x: tensor<4x!u8>) -> (tensor<4xf32>, tensor<4x!other>) {
  %0 = qkit.dequantize %x : tensor<4x!u8> to tensor<4xf32>
  %1 = qkit.add %0, %0 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %2 = qkit.quantize %1 : tensor<4xf32> to tensor<4x!other>
  return %1, %2 : tensor<4xf32>, tensor<4x!other>
}
