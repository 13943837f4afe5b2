// RUN: qkit-opt %s --qkit-clip-ranges | FileCheck %s --implicit-check-not=qkit.observed

// CHECK-LABEL: @ranges_hold_zero
// CHECK-SAME: {qkit.range = #qkit.range<-3.0, 0.0>}
// CHECK-NEXT: qkit.mul {{.*}} {qkit.range = #qkit.range<0.0, 9.0>}
// CHECK-NEXT: qkit.add {{.*}} {qkit.range = #qkit.range<-0.25, 6.0>}
// CHECK-NEXT: qkit.relu %1 :
func.func @ranges_hold_zero(%x: tensor<4xf32> {qkit.observed = #qkit.range<-3.0, -0.5>})
    -> tensor<4xf32> {
  %0 = qkit.mul %x, %x {qkit.observed = #qkit.range<0.25, 9.0>}
      : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %1 = qkit.add %0, %x {qkit.observed = #qkit.range<-0.25, 6.0>}
      : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %2 = qkit.relu %1 : tensor<4xf32>
  return %2 : tensor<4xf32>
}

// CHECK-LABEL: @moves_inherit
// CHECK-NEXT: qkit.reshape {{.*}}qkit.range = #qkit.range<-1.0, 2.0>
// CHECK-NEXT: qkit.transpose {{.*}}qkit.range = #qkit.range<-1.0, 2.0>
func.func @moves_inherit(%x: tensor<4xf32> {qkit.observed = #qkit.range<-1.0, 2.0>})
    -> tensor<2x2xf32> {
  %0 = qkit.reshape %x {shape = array<i64: 2, 2>} : (tensor<4xf32>) -> tensor<2x2xf32>
  %1 = qkit.transpose %0 {permutation = array<i64: 1, 0>} : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return %1 : tensor<2x2xf32>
}
