// DEFINE: %{opt} = qkit-opt %s --mlir-print-local-scope
// DEFINE: %{fold} = --qkit-fold-constants=keep-quantized
// RUN: %{opt} --qkit-quantize | FileCheck %s --check-prefix=ALONE --implicit-check-not='qkit.range ='
// RUN: %{opt} --qkit-quantize %{fold} | FileCheck %s
// RUN: %{opt} --qkit-quantize %{fold} --qkit-absorb-qdq | FileCheck %s --check-prefix=BIAS
// RUN: %{opt} --qkit-quantize=per-channel=false %{fold} --qkit-absorb-qdq \
// RUN:   | FileCheck %s --check-prefix=TENSOR

// 255 steps of 1/64, with zero at 64.
#range = #qkit.range<-1.0, 2.984375>

// The second column's pair sums to 254, so its scale doubles. The last layer writes floats.
// CHECK-LABEL: @pair_safe
// CHECK-DAG: qkit.quantize %arg0 {{.*}}<u8:f32, 1.562500e-02:64>
// CHECK-DAG: dense<{{..}}127, 64], [-64, 64]]> {{.*}}<i8<-127:127>:f32:1, {1.000000e+00,2.000000e+00}>
// CHECK: qkit.matmul
// CHECK-NEXT: return
// ALONE-LABEL: @pair_safe
// ALONE: %[[FLOATS:.*]] = qkit.constant {{.*}} : tensor<2x2xf32>
// ALONE-NEXT: %[[CODES:.*]] = qkit.quantize %[[FLOATS]]
// ALONE-NEXT: %[[W:.*]] = qkit.dequantize %[[CODES]]
// ALONE-NEXT: %[[B:.*]] = qkit.constant dense<1.000000e+00> : tensor<2xf32>
// ALONE-NEXT: qkit.matmul %{{.*}}, %[[W]], %[[B]]
// BIAS-LABEL: @pair_safe
// BIAS: dense<[64, 32]> : tensor<2xi32>
// TENSOR-LABEL: @pair_safe
// TENSOR-DAG: dense<{{..}}64, 64], [-32, 64]]> {{.*}}<i8<-127:127>:f32, 2.000000e+00>
// TENSOR-DAG: dense<32> : tensor<2xi32>
func.func @pair_safe(%x: tensor<1x2xf32> {qkit.range = #range}) -> tensor<1x2xf32> {
  %w = qkit.constant dense<[[127.0, 127.0], [-64.0, 127.0]]> : tensor<2x2xf32>
  %b = qkit.constant dense<1.0> : tensor<2xf32>
  %0 = qkit.matmul %x, %w, %b {qkit.range = #range}
      : (tensor<1x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  return %0 : tensor<1x2xf32>
}

// With three channels and several taps, any two neighbours may form a pair. Not so with one tap.
// CHECK-LABEL: @odd_depth
// CHECK-DAG: dense<{{.*}}[0, 64, 64], [0, 0, 0]]]]> {{.*}}{2.000000e+00}
// CHECK-DAG: dense<{{.*}}[0, 127, 127]]]]> {{.*}}{1.000000e+00}
// CHECK-DAG: dense<{{..}}0], [127], [127]]> {{.*}}{1.000000e+00}
func.func @odd_depth(%x: tensor<1x2x2x3xf32> {qkit.range = #range})
    -> (tensor<1x2x1x1xf32>, tensor<1x2x2x1xf32>, tensor<1x2x2x1xf32>) {
  %taps = qkit.constant dense<[[[[0.0, 127.0, 127.0], [0.0, 0.0, 0.0]]]]> : tensor<1x1x2x3xf32>
  %tap = qkit.constant dense<[[[[0.0, 127.0, 127.0]]]]> : tensor<1x1x1x3xf32>
  %column = qkit.constant dense<[[0.0], [127.0], [127.0]]> : tensor<3x1xf32>
  %b = qkit.constant dense<0.0> : tensor<1xf32>
  %0 = qkit.conv %x, %taps, %b
      : (tensor<1x2x2x3xf32>, tensor<1x1x2x3xf32>, tensor<1xf32>) -> tensor<1x2x1x1xf32>
  %1 = qkit.conv %x, %tap, %b
      : (tensor<1x2x2x3xf32>, tensor<1x1x1x3xf32>, tensor<1xf32>) -> tensor<1x2x2x1xf32>
  %2 = qkit.matmul %x, %column, %b
      : (tensor<1x2x2x3xf32>, tensor<3x1xf32>, tensor<1xf32>) -> tensor<1x2x2x1xf32>
  return %0, %1, %2 : tensor<1x2x1x1xf32>, tensor<1x2x2x1xf32>, tensor<1x2x2x1xf32>
}

// CHECK-LABEL: @depthwise_has_no_pairs
// CHECK-DAG: dense<127> {{.*}}<i8<-127:127>:f32:0, {1.000000e+00,1.000000e+00}>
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
// CHECK-DAG: dense<{{..}}2], [-1]]> {{.*}}{4.000000e+00}
// BIAS-LABEL: @large_bias
// BIAS: dense<1073741824> : tensor<1xi32>
func.func @large_bias(%x: tensor<1x2xf32> {qkit.range = #range}) -> tensor<1x1xf32> {
  %w = qkit.constant dense<[[8.0], [-4.0]]> : tensor<2x1xf32>
  %b = qkit.constant dense<67108864.0> : tensor<1xf32>
  %0 = qkit.matmul %x, %w, %b : (tensor<1x2xf32>, tensor<2x1xf32>, tensor<1xf32>) -> tensor<1x1xf32>
  return %0 : tensor<1x1xf32>
}

// CHECK-LABEL: @all_zeros
// CHECK-DAG: qkit.quantize {{.*}}<u8:f32, 1.000000e+00>
// CHECK-DAG: dense<0> {{.*}}<i8<-127:127>:f32:1, {1.000000e+00}>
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
