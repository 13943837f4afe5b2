// DEFINE: %{stream} = qkit-opt %s --qkit-fuse --qkit-schedule=target=avx2 --qkit-stream-rows
// RUN: %{stream}=least-bytes=1024 --qkit-plan-memory -o %t.mlir
// RUN: FileCheck %s < %t.mlir '--implicit-check-not=<ring'
// RUN: qkit-opt %t.mlir | diff - %t.mlir

// The first image has 1024 bytes, and by default they would have to fill the cache.
// RUN: %{stream}=least-bytes=1025 | FileCheck %s --check-prefix=SMALL
// RUN: %{stream} | FileCheck %s --check-prefix=SMALL

// A GPU has no rings.
// RUN: sed 's/<winograd2/<widened/' %s | qkit-opt --qkit-fuse --qkit-schedule=target=cuda \
// RUN:   --qkit-stream-rows=least-bytes=1 \
// RUN:   | FileCheck %s --check-prefix=GPU '--implicit-check-not=<ring'
// SMALL-LABEL: @chain
// SMALL-NOT: <ring
// SMALL-LABEL: @picture
// GPU: @chain

// RUN: not qkit-opt %s --qkit-fuse --qkit-stream-rows 2>&1 \
// RUN:   | FileCheck %s --check-prefix=UNSCHEDULED
// UNSCHEDULED: error: 'func.func' op is not scheduled; run qkit-schedule first

!image = tensor<1x8x8x4xf32>
!codes = tensor<1x16x16x4x!quant.uniform<u8:f32, 1.0>>
!s8 = !quant.uniform<i8:f32, 1.0>

// A ring has the halo of its reader, and takes nothing from the workspace.
// CHECK-LABEL: @chain
// CHECK-SAME: qkit.workspace = 1024 :
// CHECK: #qkit.buffer<ring 0, halo = [0, 1, 2, 1]>
// CHECK: qkit.max_pool
// CHECK: #qkit.buffer<ring 0>
// CHECK: qkit.conv
// CHECK: qkit.relu
// CHECK: #qkit.buffer<result 0>
func.func @chain(%x: !image) -> !image {
  %w = qkit.constant dense<1.0> : tensor<4x3x3x4xf32>
  %b = qkit.constant dense<0.0> : tensor<4xf32>
  %0 = qkit.max_pool %x {kernel = array<i64: 1, 1>} : (!image) -> !image
  %1 = qkit.conv %0, %w, %b {pads = array<i64: 0, 1, 2, 1>}
      : (!image, tensor<4x3x3x4xf32>, tensor<4xf32>) -> !image
  %2 = qkit.relu %1 : !image
  %3 = qkit.avg_pool %2 {kernel = array<i64: 1, 1>} : (!image) -> !image
  return %3 : !image
}

// CHECK-LABEL: @picture
// CHECK: #qkit.buffer<ring 0>
// CHECK: qkit.transpose
func.func @picture(%x: tensor<1x4x8x8xf32>) -> !image {
  %0 = qkit.transpose %x {permutation = array<i64: 0, 2, 3, 1>} : (tensor<1x4x8x8xf32>) -> !image
  %1 = qkit.max_pool %0 {kernel = array<i64: 1, 1>} : (!image) -> !image
  return %1 : !image
}

// CHECK-LABEL: @at_most_three_rings
// CHECK-COUNT-3: #qkit.buffer<ring 0>
// CHECK: #qkit.buffer<workspace 0>
// CHECK: #qkit.buffer<ring 0>
func.func @at_most_three_rings(%x: !image) -> !image {
  %0 = qkit.max_pool %x {kernel = array<i64: 1, 1>} : (!image) -> !image
  %1 = qkit.max_pool %0 {kernel = array<i64: 1, 1>} : (!image) -> !image
  %2 = qkit.max_pool %1 {kernel = array<i64: 1, 1>} : (!image) -> !image
  %3 = qkit.max_pool %2 {kernel = array<i64: 1, 1>} : (!image) -> !image
  %4 = qkit.max_pool %3 {kernel = array<i64: 1, 1>} : (!image) -> !image
  %5 = qkit.max_pool %4 {kernel = array<i64: 1, 1>} : (!image) -> !image
  return %5 : !image
}

// None of the rest has a ring.

// CHECK-LABEL: @two_readers
func.func @two_readers(%x: !image) -> (!image, !image) {
  %0 = qkit.max_pool %x {kernel = array<i64: 1, 1>} : (!image) -> !image
  %1 = qkit.avg_pool %0 {kernel = array<i64: 1, 1>} : (!image) -> !image
  return %0, %1 : !image, !image
}

// CHECK-LABEL: @also_read_by_the_epilogue
func.func @also_read_by_the_epilogue(%x: !image) -> !image {
  %0 = qkit.max_pool %x {kernel = array<i64: 1, 1>} : (!image) -> !image
  %1 = qkit.avg_pool %0 {kernel = array<i64: 1, 1>} : (!image) -> !image
  %2 = qkit.add %1, %0 : (!image, !image) -> !image
  return %2 : !image
}

// CHECK-LABEL: @no_window
func.func @no_window(%x: !image) -> !image {
  %0 = qkit.max_pool %x {kernel = array<i64: 1, 1>} : (!image) -> !image
  %1 = qkit.softmax %0 {axis = 3} : (!image) -> !image
  return %1 : !image
}

// CHECK-LABEL: @window_over_the_whole_image
func.func @window_over_the_whole_image(%x: tensor<1x256x256x4xf32>) -> tensor<1x1x1x4xf32> {
  %0 = qkit.max_pool %x {kernel = array<i64: 1, 1>}
      : (tensor<1x256x256x4xf32>) -> tensor<1x256x256x4xf32>
  %1 = qkit.avg_pool %0 : (tensor<1x256x256x4xf32>) -> tensor<1x1x1x4xf32>
  return %1 : tensor<1x1x1x4xf32>
}

// CHECK-LABEL: @patches_span_rows
func.func @patches_span_rows(%x: !codes) -> !codes {
  %w = qkit.constant dense<1> : tensor<4x3x3x4xi8> as tensor<4x3x3x4x!s8>
  %b = qkit.constant dense<0> : tensor<4xi32>
  %0 = qkit.max_pool %x {kernel = array<i64: 1, 1>} : (!codes) -> !codes
  %1 = qkit.conv %0, %w, %b {
      qkit.schedule = #qkit.schedule<winograd2, pixels = 1, vectors = 1,
                                     task_lines = 1, task_tiles = 1, task_blocks = 1>,
      pads = array<i64: 1, 1, 1, 1>} : (!codes, tensor<4x3x3x4x!s8>, tensor<4xi32>) -> !codes
  %2 = qkit.max_pool %1 {kernel = array<i64: 1, 1>} : (!codes) -> !codes
  return %2 : !codes
}

// CHECK-LABEL: @weights_fill_the_cache
func.func @weights_fill_the_cache(%x: tensor<1x1x1x256xf32>) -> tensor<1x1x1x512xf32> {
  %w = qkit.constant dense<1.0> : tensor<512x1x1x256xf32>
  %b = qkit.constant dense<0.0> : tensor<512xf32>
  %0 = qkit.max_pool %x {kernel = array<i64: 1, 1>}
      : (tensor<1x1x1x256xf32>) -> tensor<1x1x1x256xf32>
  %1 = qkit.conv %0, %w, %b
      : (tensor<1x1x1x256xf32>, tensor<512x1x1x256xf32>, tensor<512xf32>) -> tensor<1x1x1x512xf32>
  return %1 : tensor<1x1x1x512xf32>
}
