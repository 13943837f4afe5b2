// RUN: qkit-opt %s --qkit-smooth=rescale=false | FileCheck %s

!image = tensor<1x2x2x2xf32>
!filters = tensor<2x1x1x2xf32>
!bias = tensor<2xf32>

// The first channel gives up 10 less a quarter of its range, which the next layer reads by [2, -1].
// CHECK-LABEL: @high_bias
// CHECK: dense<[3.000000e+00, 2.000000e+00]>
// CHECK-NEXT: qkit.conv %arg0
// CHECK-SAME: qkit.channels = array<f32: 1.000000e+00, 5.000000e+00, -1.000000e+00, 4.000000e+00>
// CHECK-SAME: qkit.offsets = array<f32: 9.000000e+00, 0.000000e+00>
// CHECK: dense<[3.000000e+01, -7.000000e+00]>
// CHECK-NEXT: qkit.conv
func.func @high_bias(%x: !image) -> !image {
  %w = qkit.constant dense<[[[[2.0, 3.0]]], [[[-1.0, 5.0]]]]> : !filters
  %b = qkit.constant dense<[12.0, 2.0]> : !bias
  %0 = qkit.conv %x, %w, %b {qkit.channels = array<f32: 10.0, 14.0, -1.0, 4.0>}
      : (!image, !filters, !bias) -> !image
  %1 = qkit.relu %0 : !image
  %2 = qkit.conv %1, %w, %b : (!image, !filters, !bias) -> !image
  return %2 : !image
}

// CHECK-LABEL: @padding_keeps_it
// CHECK: %[[B:.*]] = qkit.constant dense<[1.200000e+01, 2.000000e+00]>
// CHECK-NEXT: qkit.conv %arg0, %{{.*}}, %[[B]]
// CHECK-NEXT: qkit.relu %{{[0-9]+}} :
// CHECK-NEXT: qkit.conv %{{.*}}, %[[B]]
func.func @padding_keeps_it(%x: !image) -> tensor<1x2x3x2xf32> {
  %w = qkit.constant dense<[[[[2.0, 3.0]]], [[[-1.0, 5.0]]]]> : !filters
  %b = qkit.constant dense<[12.0, 2.0]> : !bias
  %0 = qkit.conv %x, %w, %b {qkit.channels = array<f32: 10.0, 14.0, -1.0, 4.0>}
      : (!image, !filters, !bias) -> !image
  %1 = qkit.relu %0 : !image
  %2 = qkit.conv %1, %w, %b {pads = array<i64: 0, 0, 0, 1>}
      : (!image, !filters, !bias) -> tensor<1x2x3x2xf32>
  return %2 : tensor<1x2x3x2xf32>
}
