// RUN: qkit-opt %s --qkit-fuse --qkit-schedule=target=avx2 --qkit-plan-memory \
// RUN:   | FileCheck %s --implicit-check-not=qkit.kernel

// A workspace ends in 1024 bytes that kernels may read beyond their input. Softmax stands for any
// op that can neither join an epilogue nor run in place.

!u8 = !quant.uniform<u8:f32, 1.0>

// CHECK-LABEL: @dead_buffers_are_reused
// CHECK-SAME: qkit.workspace = [[#256 + 256 + 1024]]
// CHECK: qkit.kernel{{.*}}<workspace 0>
// CHECK: qkit.kernel{{.*}}<workspace 256>
// CHECK: qkit.kernel{{.*}}<workspace 0>
// CHECK: qkit.kernel{{.*}}<result 0>
func.func @dead_buffers_are_reused(%x: tensor<64xf32>) -> tensor<64xf32> {
  %0 = qkit.softmax %x {axis = 0} : (tensor<64xf32>) -> tensor<64xf32>
  %1 = qkit.softmax %0 {axis = 0} : (tensor<64xf32>) -> tensor<64xf32>
  %2 = qkit.softmax %1 {axis = 0} : (tensor<64xf32>) -> tensor<64xf32>
  %3 = qkit.softmax %2 {axis = 0} : (tensor<64xf32>) -> tensor<64xf32>
  return %3 : tensor<64xf32>
}

// Three samples of 40 bytes, rounded up to the alignment.
// CHECK-LABEL: @buffers_hold_a_chunk
// CHECK-SAME: qkit.workspace = [[#128 + 1024]]
// CHECK-COUNT-2: qkit.kernel
func.func @buffers_hold_a_chunk(%x: tensor<?x10xf32>)
    -> tensor<?x10xf32> attributes {qkit.chunk = 3} {
  %0 = qkit.relu %x : tensor<?x10xf32>
  %1 = qkit.softmax %0 {axis = 1} : (tensor<?x10xf32>) -> tensor<?x10xf32>
  return %1 : tensor<?x10xf32>
}

// CHECK-LABEL: @relu_in_place
// CHECK-SAME: qkit.workspace = [[#256 + 1024]]
// CHECK: qkit.kernel{{.*}}<workspace 0>
// CHECK: qkit.kernel{{.*}}<workspace 0>
// CHECK: qkit.relu
// CHECK: qkit.kernel{{.*}}<result 0>
func.func @relu_in_place(%x: tensor<32xf32>) -> tensor<64xf32> {
  %0 = qkit.concat %x, %x {axis = 0} : (tensor<32xf32>, tensor<32xf32>) -> tensor<64xf32>
  %1 = qkit.relu %0 : tensor<64xf32>
  %2 = qkit.softmax %1 {axis = 0} : (tensor<64xf32>) -> tensor<64xf32>
  return %2 : tensor<64xf32>
}

// CHECK-LABEL: @live_operand_is_not_overwritten
// CHECK: qkit.kernel{{.*}}<workspace 0>
// CHECK: qkit.kernel{{.*}}<workspace 256>
// CHECK: qkit.kernel{{.*}}<result 0>
func.func @live_operand_is_not_overwritten(%x: tensor<64xf32>) -> tensor<128xf32> {
  %0 = qkit.softmax %x {axis = 0} : (tensor<64xf32>) -> tensor<64xf32>
  %1 = qkit.relu %0 : tensor<64xf32>
  %2 = qkit.concat %0, %1 {axis = 0} : (tensor<64xf32>, tensor<64xf32>) -> tensor<128xf32>
  return %2 : tensor<128xf32>
}

// The larger buffer is placed first.
// CHECK-LABEL: @wider_elements_are_not_in_place
// CHECK: qkit.kernel{{.*}}<workspace 256>
// CHECK: qkit.kernel{{.*}}<workspace 0>
// CHECK: qkit.kernel{{.*}}<result 0>
func.func @wider_elements_are_not_in_place(%x: tensor<32x!u8>) -> tensor<64xf32> {
  %0 = qkit.concat %x, %x {axis = 0} : (tensor<32x!u8>, tensor<32x!u8>) -> tensor<64x!u8>
  %1 = qkit.dequantize %0 : tensor<64x!u8> to tensor<64xf32>
  %2 = qkit.softmax %1 {axis = 0} : (tensor<64xf32>) -> tensor<64xf32>
  return %2 : tensor<64xf32>
}

// With its halo, the image has 6 by 7 pixels of 64 bytes.
// CHECK-LABEL: @halo_serves_every_reader
// CHECK-SAME: qkit.workspace = [[#mul(42, 64) + 1024]]
// CHECK: qkit.kernel{{.*}}<workspace 0, halo = [1, 2, 1, 1]>
// CHECK: qkit.kernel{{.*}}<result 0>
// CHECK: qkit.kernel{{.*}}<result 1>
func.func @halo_serves_every_reader(%x: tensor<1x4x4x16xf32>)
    -> (tensor<1x4x4x1xf32>, tensor<1x2x4x1xf32>) {
  %w = qkit.constant dense<1.0> : tensor<1x3x3x16xf32>
  %b = qkit.constant dense<0.0> : tensor<1xf32>
  %0 = qkit.relu %x : tensor<1x4x4x16xf32>
  %1 = qkit.conv %0, %w, %b {pads = array<i64: 1, 1, 1, 1>}
      : (tensor<1x4x4x16xf32>, tensor<1x3x3x16xf32>, tensor<1xf32>) -> tensor<1x4x4x1xf32>
  %2 = qkit.conv %0, %w, %b {pads = array<i64: 0, 2, 0, 0>}
      : (tensor<1x4x4x16xf32>, tensor<1x3x3x16xf32>, tensor<1xf32>) -> tensor<1x2x4x1xf32>
  return %1, %2 : tensor<1x4x4x1xf32>, tensor<1x2x4x1xf32>
}

// CHECK-LABEL: @input_is_copied_for_a_halo
// CHECK: qkit.kernel(%arg0) {buffer = #qkit.buffer<result 0>
// CHECK: %[[COPY:.*]] = qkit.kernel(%arg0) {buffer = #qkit.buffer<workspace 0, halo = [1, 1, 1, 1]>}
// CHECK: qkit.kernel(%[[COPY]]) {buffer = #qkit.buffer<result 1>
func.func @input_is_copied_for_a_halo(%x: tensor<1x4x4x1xf32>)
    -> (tensor<1x2x2x1xf32>, tensor<1x4x4x1xf32>) {
  %w = qkit.constant dense<1.0> : tensor<1x3x3x1xf32>
  %b = qkit.constant dense<0.0> : tensor<1xf32>
  %0 = qkit.conv %x, %w, %b
      : (tensor<1x4x4x1xf32>, tensor<1x3x3x1xf32>, tensor<1xf32>) -> tensor<1x2x2x1xf32>
  %1 = qkit.conv %x, %w, %b {pads = array<i64: 1, 1, 1, 1>}
      : (tensor<1x4x4x1xf32>, tensor<1x3x3x1xf32>, tensor<1xf32>) -> tensor<1x4x4x1xf32>
  return %0, %1 : tensor<1x2x2x1xf32>, tensor<1x4x4x1xf32>
}

// An integer kernel reads four codes at a time, and so past the end of a row of three.
// CHECK-LABEL: @input_is_copied_for_wide_loads
// CHECK: %[[COPY:.*]] = qkit.kernel(%arg0) {buffer = #qkit.buffer<workspace 0>}
// CHECK: qkit.kernel(%[[COPY]])
func.func @input_is_copied_for_wide_loads(%x: tensor<1x3x!u8>) -> tensor<1x3x!u8> {
  %w = qkit.constant dense<1> : tensor<3x3xui8> as tensor<3x3x!u8>
  %b = qkit.constant dense<0> : tensor<3xi32>
  %0 = qkit.matmul %x, %w, %b : (tensor<1x3x!u8>, tensor<3x3x!u8>, tensor<3xi32>) -> tensor<1x3x!u8>
  return %0 : tensor<1x3x!u8>
}

// CHECK-LABEL: @reshaped_tensor_stays_dense
// CHECK: qkit.kernel{{.*}}<workspace {{[0-9]+}}>
// CHECK: qkit.kernel{{.*}}halo = [1, 1, 1, 1]>
// CHECK: qkit.kernel{{.*}}<result 0>
func.func @reshaped_tensor_stays_dense(%x: tensor<16xf32>) -> tensor<1x4x4x1xf32> {
  %w = qkit.constant dense<1.0> : tensor<1x3x3x1xf32>
  %b = qkit.constant dense<0.0> : tensor<1xf32>
  %0 = qkit.relu %x : tensor<16xf32>
  %1 = qkit.reshape %0 {shape = array<i64: 1, 4, 4, 1>} : (tensor<16xf32>) -> tensor<1x4x4x1xf32>
  %2 = qkit.conv %1, %w, %b {pads = array<i64: 1, 1, 1, 1>}
      : (tensor<1x4x4x1xf32>, tensor<1x3x3x1xf32>, tensor<1xf32>) -> tensor<1x4x4x1xf32>
  return %2 : tensor<1x4x4x1xf32>
}

// CHECK-LABEL: @every_result_has_its_own_writer
// CHECK: %[[RELU:.*]] = qkit.kernel(%arg0) {buffer = #qkit.buffer<result 0>}
// CHECK: qkit.kernel(%[[RELU]]) {buffer = #qkit.buffer<result 1>}
// CHECK: qkit.kernel(%arg0) {buffer = #qkit.buffer<result 2>}
func.func @every_result_has_its_own_writer(%x: tensor<4xf32>)
    -> (tensor<2x2xf32>, tensor<4xf32>, tensor<4xf32>) {
  %0 = qkit.relu %x : tensor<4xf32>
  %1 = qkit.reshape %0 {shape = array<i64: 2, 2>} : (tensor<4xf32>) -> tensor<2x2xf32>
  return %1, %0, %x : tensor<2x2xf32>, tensor<4xf32>, tensor<4xf32>
}

// With its halo, the image has 8 by 8 pixels, and 33 bits take 5 bytes.
// CHECK-LABEL: @bits_are_packed
// CHECK-SAME: qkit.workspace = [[#mul(64, 5) + 1024]]
// CHECK: qkit.kernel{{.*}}<workspace 0, halo = [1, 1, 1, 1]>
// CHECK: qkit.kernel{{.*}}<result 0>
func.func @bits_are_packed(%x: tensor<1x6x6x33xf32>, %t: tensor<f32>) -> tensor<1x6x6x1xi32> {
  %w = qkit.constant dense<true> : tensor<1x3x3x33xi1>
  %0 = qkit.pack_bits %x, %t : (tensor<1x6x6x33xf32>, tensor<f32>) -> tensor<1x6x6x33xi1>
  %1 = qkit.binary_conv %0, %w {levels = #qkit.levels<zero_one>, pads = array<i64: 1, 1, 1, 1>}
      : (tensor<1x6x6x33xi1>, tensor<1x3x3x33xi1>) -> tensor<1x6x6x1xi32>
  return %1 : tensor<1x6x6x1xi32>
}

// The scratch holds an f64 for each channel. The scale's gradient needs room though it is unused.
// CHECK-LABEL: @side_results_and_scratch
// CHECK-SAME: qkit.workspace = [[#256 + 64 + 1024]]
// CHECK: qkit.kernel{{.*}} {buffer = #qkit.buffer<result 1>, scratch = #qkit.buffer<workspace 0>,
// CHECK-SAME: side_buffers = [#qkit.buffer<workspace 256>, #qkit.buffer<result 0>]}
func.func @side_results_and_scratch(%x: tensor<2x32xf32>, %s: tensor<1xf32>, %t: tensor<1x32xf32>)
    -> (tensor<1x32xf32>, tensor<2x32xf32>) {
  %0:3 = qkit.binarize_activations_grad %x, %s, %t, %x
      : (tensor<2x32xf32>, tensor<1xf32>, tensor<1x32xf32>, tensor<2x32xf32>)
      -> (tensor<2x32xf32>, tensor<1xf32>, tensor<1x32xf32>)
  return %0#2, %0#0 : tensor<1x32xf32>, tensor<2x32xf32>
}

// The first operand is the caller's, and is copied. The second takes the concat's place and halo.
// CHECK-LABEL: @concat_in_place
// CHECK: qkit.kernel{{.*}}<workspace 0, halo = [1, 1, 1, 1], channels = [3, 6]>
// CHECK: qkit.relu
// CHECK: qkit.kernel{{.*}}<workspace 0, halo = [1, 1, 1, 1]>
// CHECK: qkit.concat
// CHECK: qkit.kernel{{.*}}<result 0>
func.func @concat_in_place(%x: tensor<1x2x2x3xf32>) -> tensor<1x2x2x1xf32> {
  %w = qkit.constant dense<1.0> : tensor<1x3x3x6xf32>
  %b = qkit.constant dense<0.0> : tensor<1xf32>
  %0 = qkit.relu %x : tensor<1x2x2x3xf32>
  %1 = qkit.concat %x, %0 {axis = 3}
      : (tensor<1x2x2x3xf32>, tensor<1x2x2x3xf32>) -> tensor<1x2x2x6xf32>
  %2 = qkit.conv %1, %w, %b {pads = array<i64: 1, 1, 1, 1>}
      : (tensor<1x2x2x6xf32>, tensor<1x3x3x6xf32>, tensor<1xf32>) -> tensor<1x2x2x1xf32>
  return %2 : tensor<1x2x2x1xf32>
}
