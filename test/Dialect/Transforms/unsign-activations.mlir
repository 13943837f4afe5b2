// RUN: qkit-opt %s --qkit-unsign-activations | FileCheck %s

!s8 = !quant.uniform<i8:f32, 0.5:-3>
!narrow = !quant.uniform<i8<-127:127>:f32, 0.5>
!u8 = !quant.uniform<u8:f32, 0.5:10>

// CHECK-LABEL: @ports_and_weights_stay_signed
// CHECK-NEXT: %[[X:.*]] = qkit.requantize %arg0 {{.*}} to [[U8:.*<u8:f32, 5.000000e-01:125>>]]
// CHECK-NEXT: %[[Y:.*]] = qkit.matmul %[[X]], %arg1, %arg2 {{.*}} -> [[U8]]
// CHECK-NEXT: qkit.requantize %[[Y]] : [[U8]] to {{.*}}<i8:f32, 5.000000e-01:-3>
func.func @ports_and_weights_stay_signed(%x: tensor<1x2x!s8>, %w: tensor<2x2x!s8>,
    %b: tensor<2xi32>) -> tensor<1x2x!s8> {
  %0 = qkit.matmul %x, %w, %b : (tensor<1x2x!s8>, tensor<2x2x!s8>, tensor<2xi32>) -> tensor<1x2x!s8>
  return %0 : tensor<1x2x!s8>
}

// CHECK-LABEL: @storage_range_moves_too
// CHECK-NEXT: qkit.quantize {{.*}}<u8<1:255>:f32, 5.000000e-01:128>
// CHECK-NEXT: qkit.dequantize
func.func @storage_range_moves_too(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = qkit.quantize %x : tensor<4xf32> to tensor<4x!narrow>
  %1 = qkit.dequantize %0 : tensor<4x!narrow> to tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @unsigned_stays
// CHECK-NEXT: qkit.relu %arg0 {{.*}}:10>
// CHECK-NEXT: return
func.func @unsigned_stays(%x: tensor<4x!u8>) -> tensor<4x!u8> {
  %0 = qkit.relu %x : tensor<4x!u8>
  return %0 : tensor<4x!u8>
}
