// RUN: qkit-opt %s --qkit-quantize --mlir-print-local-scope | FileCheck %s
// RUN: qkit-opt %s --qkit-quantize | FileCheck %s --check-prefix=CONSUMED
// RUN: qkit-opt %s --qkit-quantize=per-channel=false | FileCheck %s --check-prefix=TENSOR

// CONSUMED-NOT: qkit.range

// 255 steps of 1/64, with zero at 64.
#range = #qkit.range<-1.0, 2.984375>

// The second column's pair sums to 254, so its scale doubles. The last layer writes floats.
// CHECK-LABEL: @pair_safe
// CHECK: qkit.quantize %arg0 {{.*}}<u8:f32, 1.562500e-02:64>
// CHECK: dense<{{..}}127, 64], [-64, 64]]> {{.*}}<i8:f32:1, {1.000000e+00,2.000000e+00}>
// CHECK: dense<[64, 32]> {{.*}}<i32:f32:0, {1.562500e-02,3.125000e-02}>
// CHECK: qkit.matmul
// CHECK-NEXT: return
// TENSOR-LABEL: @pair_safe
// TENSOR: dense<{{..}}64, 64], [-32, 64]]> {{.*}}<i8:f32, 2.000000e+00>
// TENSOR: dense<32> {{.*}}<i32:f32, 3.125000e-02>
func.func @pair_safe(%x: tensor<1x2xf32> {qkit.range = #range}) -> tensor<1x2xf32> {
  %w = qkit.constant dense<[[127.0, 127.0], [-64.0, 127.0]]> : tensor<2x2xf32>
  %b = qkit.constant dense<1.0> : tensor<2xf32>
  %0 = qkit.matmul %x, %w, %b {qkit.range = #range}
      : (tensor<1x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  return %0 : tensor<1x2xf32>
}

// With three channels, any two neighbours of a convolution may form a pair. Not so in a matmul.
// CHECK-LABEL: @odd_depth
// CHECK: dense<{{.*}}[0, 64, 64]]]]> {{.*}}{2.000000e+00}
// CHECK: dense<{{..}}0], [127], [127]]> {{.*}}{1.000000e+00}
func.func @odd_depth(%x: tensor<1x2x2x3xf32> {qkit.range = #range})
    -> (tensor<1x2x2x1xf32>, tensor<1x2x2x1xf32>) {
  %filter = qkit.constant dense<[[[[0.0, 127.0, 127.0]]]]> : tensor<1x1x1x3xf32>
  %column = qkit.constant dense<[[0.0], [127.0], [127.0]]> : tensor<3x1xf32>
  %b = qkit.constant dense<0.0> : tensor<1xf32>
  %0 = qkit.conv %x, %filter, %b
      : (tensor<1x2x2x3xf32>, tensor<1x1x1x3xf32>, tensor<1xf32>) -> tensor<1x2x2x1xf32>
  %1 = qkit.matmul %x, %column, %b
      : (tensor<1x2x2x3xf32>, tensor<3x1xf32>, tensor<1xf32>) -> tensor<1x2x2x1xf32>
  return %0, %1 : tensor<1x2x2x1xf32>, tensor<1x2x2x1xf32>
}

// CHECK-LABEL: @depthwise_has_no_pairs
// CHECK: dense<127> {{.*}}<i8:f32:0, {1.000000e+00,1.000000e+00}>
func.func @depthwise_has_no_pairs(%x: tensor<1x2x2x2xf32> {qkit.range = #range})
    -> tensor<1x1x1x2xf32> {
  %w = qkit.constant dense<127.0> : tensor<2x2x2x1xf32>
  %b = qkit.constant dense<0.0> : tensor<2xf32>
  %0 = qkit.conv %x, %w, %b {groups = 2}
      : (tensor<1x2x2x2xf32>, tensor<2x2x2x1xf32>, tensor<2xf32>) -> tensor<1x1x1x2xf32>
  return %0 : tensor<1x1x1x2xf32>
}

// A bias of 2^26 stays within 2^30 units only if the weights' scale is 4.
// CHECK-LABEL: @large_bias
// CHECK: dense<{{..}}2], [-1]]> {{.*}}{4.000000e+00}
// CHECK: dense<1073741824> {{.*}}{6.250000e-02}
func.func @large_bias(%x: tensor<1x2xf32> {qkit.range = #range}) -> tensor<1x1xf32> {
  %w = qkit.constant dense<[[8.0], [-4.0]]> : tensor<2x1xf32>
  %b = qkit.constant dense<67108864.0> : tensor<1xf32>
  %0 = qkit.matmul %x, %w, %b : (tensor<1x2xf32>, tensor<2x1xf32>, tensor<1xf32>) -> tensor<1x1xf32>
  return %0 : tensor<1x1xf32>
}

// CHECK-LABEL: @all_zeros
// CHECK: qkit.quantize {{.*}}<u8:f32, 1.000000e+00>
// CHECK: dense<0> {{.*}}<i8:f32:1, {1.000000e+00}>
func.func @all_zeros(%x: tensor<1x1xf32> {qkit.range = #qkit.range<0.0, 0.0>}) -> tensor<1x1xf32> {
  %w = qkit.constant dense<0.0> : tensor<1x1xf32>
  %b = qkit.constant dense<0.0> : tensor<1xf32>
  %0 = qkit.matmul %x, %w, %b : (tensor<1x1xf32>, tensor<1x1xf32>, tensor<1xf32>) -> tensor<1x1xf32>
  return %0 : tensor<1x1xf32>
}

// CHECK-LABEL: @block_is_rounded_once
// CHECK: qkit.conv
// CHECK-NEXT: qkit.add
// CHECK-NEXT: qkit.relu
// CHECK-NEXT: qkit.quantize {{.*}}<u8:f32, 2.000000e+00>
func.func @block_is_rounded_once(%x: tensor<1x2x2x2xf32> {qkit.range = #range})
    -> tensor<1x2x2x2xf32> {
  %w = qkit.constant dense<1.0> : tensor<2x1x1x2xf32>
  %b = qkit.constant dense<0.0> : tensor<2xf32>
  %0 = qkit.conv %x, %w, %b {qkit.range = #range}
      : (tensor<1x2x2x2xf32>, tensor<2x1x1x2xf32>, tensor<2xf32>) -> tensor<1x2x2x2xf32>
  %1 = qkit.add %0, %x {qkit.range = #range}
      : (tensor<1x2x2x2xf32>, tensor<1x2x2x2xf32>) -> tensor<1x2x2x2xf32>
  %2 = qkit.relu %1 {qkit.range = #qkit.range<0.0, 510.0>} : tensor<1x2x2x2xf32>
  %3 = qkit.conv %2, %w, %b
      : (tensor<1x2x2x2xf32>, tensor<2x1x1x2xf32>, tensor<2xf32>) -> tensor<1x2x2x2xf32>
  return %3 : tensor<1x2x2x2xf32>
}

// CHECK-LABEL: @no_layer_no_rounding
// CHECK-NEXT: qkit.add
// CHECK-NEXT: qkit.relu
// CHECK-NEXT: return
func.func @no_layer_no_rounding(%x: tensor<4xf32> {qkit.range = #range}) -> tensor<4xf32> {
  %0 = qkit.add %x, %x {qkit.range = #range} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %1 = qkit.relu %0 {qkit.range = #range} : tensor<4xf32>
  return %1 : tensor<4xf32>
}
