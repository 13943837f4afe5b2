// RUN: qkit-opt %s --qkit-absorb-qdq=keep-biases | FileCheck %s

!u8 = !quant.uniform<u8:f32, 0.5:10>
!s8 = !quant.uniform<i8:f32, 0.25>

// One unit of the sums is 0.125.
// CHECK-LABEL: @whole_units
// CHECK: %[[B:.*]] = qkit.constant dense<[3, -8]> : tensor<2xi32>
// CHECK-NEXT: qkit.matmul %arg0, %arg1, %[[B]]
// CHECK-NEXT: return
func.func @whole_units(%x: tensor<1x2x!u8>, %w: tensor<2x2x!s8>) -> tensor<1x2xf32> {
  %b = qkit.constant dense<[0.375, -1.0]> : tensor<2xf32>
  %0 = qkit.dequantize %x : tensor<1x2x!u8> to tensor<1x2xf32>
  %1 = qkit.dequantize %w : tensor<2x2x!s8> to tensor<2x2xf32>
  %2 = qkit.matmul %0, %1, %b : (tensor<1x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  return %2 : tensor<1x2xf32>
}

// CHECK-LABEL: @between_units
// CHECK-DAG: %[[ZERO:.*]] = qkit.constant dense<0> : tensor<2xi32>
// CHECK-DAG: %[[B:.*]] = qkit.constant dense<[3.000000e-01, -1.000000e+00]>
// CHECK-DAG: %[[SUMS:.*]] = qkit.matmul %arg0, %arg1, %[[ZERO]]
// CHECK: qkit.add %[[SUMS]], %[[B]]
func.func @between_units(%x: tensor<1x2x!u8>, %w: tensor<2x2x!s8>) -> tensor<1x2xf32> {
  %b = qkit.constant dense<[0.3, -1.0]> : tensor<2xf32>
  %0 = qkit.dequantize %x : tensor<1x2x!u8> to tensor<1x2xf32>
  %1 = qkit.dequantize %w : tensor<2x2x!s8> to tensor<2x2xf32>
  %2 = qkit.matmul %0, %1, %b : (tensor<1x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  return %2 : tensor<1x2xf32>
}
