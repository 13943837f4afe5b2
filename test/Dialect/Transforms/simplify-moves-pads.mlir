// RUN: qkit-opt %s --qkit-simplify-moves | FileCheck %s

// CHECK-LABEL: @both_axes_join_a_convolution
// CHECK-NEXT: qkit.conv %arg0, %arg1, %arg2 {pads = array<i64: 3, 1, 0, 5>}
func.func @both_axes_join_a_convolution(%x: tensor<1x?x?x2xf32>, %w: tensor<4x3x3x2xf32>,
    %b: tensor<4xf32>) -> tensor<1x?x?x4xf32> {
  %0 = qkit.pad %x {axis = 1, pads = array<i64: 2, 0>} : (tensor<1x?x?x2xf32>) -> tensor<1x?x?x2xf32>
  %1 = qkit.pad %0 {axis = 2, pads = array<i64: 1, 3>} : (tensor<1x?x?x2xf32>) -> tensor<1x?x?x2xf32>
  %2 = qkit.conv %1, %w, %b {pads = array<i64: 1, 0, 0, 2>}
      : (tensor<1x?x?x2xf32>, tensor<4x3x3x2xf32>, tensor<4xf32>) -> tensor<1x?x?x4xf32>
  return %2 : tensor<1x?x?x4xf32>
}

// CHECK-LABEL: @automatic_pads_are_worked_out
// CHECK-NEXT: qkit.conv %arg0, %arg1, %arg2 {pads = array<i64: 3, 1, 1, 1>}
func.func @automatic_pads_are_worked_out(%x: tensor<1x4x4x2xf32>, %w: tensor<4x3x3x2xf32>,
    %b: tensor<4xf32>) -> tensor<1x6x4x4xf32> {
  %0 = qkit.pad %x {axis = 1, pads = array<i64: 2, 0>} : (tensor<1x4x4x2xf32>) -> tensor<1x6x4x2xf32>
  %1 = qkit.conv %0, %w, %b {auto_pad = #qkit.auto_pad<same_upper>}
      : (tensor<1x6x4x2xf32>, tensor<4x3x3x2xf32>, tensor<4xf32>) -> tensor<1x6x4x4xf32>
  return %1 : tensor<1x6x4x4xf32>
}

// CHECK-LABEL: @other_pads_stay
// CHECK-COUNT-3: qkit.pad
func.func @other_pads_stay(%x: tensor<1x4x4x2xf32>) -> (tensor<1x4x3x2xf32>, tensor<1x3x3x3xf32>,
    tensor<1x5x3x2xf32>) {
  %edge = qkit.pad %x {axis = 1, pads = array<i64: 1, 0>, border = #qkit.border<edge>}
      : (tensor<1x4x4x2xf32>) -> tensor<1x5x4x2xf32>
  %0 = qkit.avg_pool %edge {kernel = array<i64: 2, 2>} : (tensor<1x5x4x2xf32>) -> tensor<1x4x3x2xf32>
  %channel = qkit.pad %x {axis = 3, pads = array<i64: 1, 0>} : (tensor<1x4x4x2xf32>) -> tensor<1x4x4x3xf32>
  %1 = qkit.avg_pool %channel {kernel = array<i64: 2, 2>} : (tensor<1x4x4x3xf32>) -> tensor<1x3x3x3xf32>
  %wide = qkit.pad %x {axis = 1, pads = array<i64: 2, 0>} : (tensor<1x4x4x2xf32>) -> tensor<1x6x4x2xf32>
  %2 = qkit.avg_pool %wide {kernel = array<i64: 2, 2>} : (tensor<1x6x4x2xf32>) -> tensor<1x5x3x2xf32>
  return %0, %1, %2 : tensor<1x4x3x2xf32>, tensor<1x3x3x3xf32>, tensor<1x5x3x2xf32>
}

!bytes = !quant.uniform<u8:f32, 1.0:9>
!same = !quant.uniform<u8:f32, 0.5:9>
!other = !quant.uniform<u8:f32, 0.5:8>

// CHECK-LABEL: @only_the_zero_point_is_padding
// CHECK: %[[SAME:.*]] = qkit.recast %arg0
// CHECK: qkit.avg_pool %[[SAME]] {count_pads, kernel = array<i64: 2, 2>, pads = array<i64: 1, 0, 0, 0>}
// CHECK: %[[OTHER:.*]] = qkit.recast %{{[0-9]}}
// CHECK: qkit.avg_pool %[[OTHER]] {kernel = array<i64: 2, 2>}
func.func @only_the_zero_point_is_padding(%x: tensor<1x4x4x2x!bytes>)
    -> (tensor<1x4x3x2xf32>, tensor<1x4x3x2xf32>) {
  %0 = qkit.pad %x {axis = 1, pads = array<i64: 1, 0>} : (tensor<1x4x4x2x!bytes>) -> tensor<1x5x4x2x!bytes>
  %1 = qkit.recast %0 : tensor<1x5x4x2x!bytes> to tensor<1x5x4x2x!same>
  %2 = qkit.avg_pool %1 {kernel = array<i64: 2, 2>} : (tensor<1x5x4x2x!same>) -> tensor<1x4x3x2xf32>
  %3 = qkit.recast %0 : tensor<1x5x4x2x!bytes> to tensor<1x5x4x2x!other>
  %4 = qkit.avg_pool %3 {kernel = array<i64: 2, 2>} : (tensor<1x5x4x2x!other>) -> tensor<1x4x3x2xf32>
  return %2, %4 : tensor<1x4x3x2xf32>, tensor<1x4x3x2xf32>
}

// CHECK-LABEL: @a_causal_convolution
// CHECK-NOT: qkit.pad
// CHECK: qkit.conv {{.*}} pads = array<i64: 0, 2, 0, 0>
func.func @a_causal_convolution(%x: tensor<1x2x?xf32>, %w: tensor<4x2x1x3xf32>, %b: tensor<4xf32>)
    -> tensor<1x4x1x?xf32> {
  %0 = qkit.pad %x {axis = 2, pads = array<i64: 2, 0>} : (tensor<1x2x?xf32>) -> tensor<1x2x?xf32>
  %1 = qkit.reshape %0 {shape = array<i64: 1, 2, 1, -1>} : (tensor<1x2x?xf32>) -> tensor<1x2x1x?xf32>
  %2 = qkit.conv %1, %w, %b {layout = #qkit.layout<nchw>}
      : (tensor<1x2x1x?xf32>, tensor<4x2x1x3xf32>, tensor<4xf32>) -> tensor<1x4x1x?xf32>
  return %2 : tensor<1x4x1x?xf32>
}
