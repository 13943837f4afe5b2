// Tiles and tasks are a matter of tuning. The choice of algorithm is one of exactness.
// RUN: qkit-opt %s --qkit-fuse --qkit-schedule=target=avx2 \
// RUN:   | FileCheck %s -DTARGET=avx2 -DFASTEST=pairs -DUNSAFE=short_sums
// RUN: qkit-opt %s --qkit-fuse --qkit-schedule=target=generic \
// RUN:   | FileCheck %s -DTARGET=generic -DFASTEST=widened -DUNSAFE=widened
// RUN: not qkit-opt %s --qkit-fuse --qkit-schedule=target=z80 2>&1 | FileCheck %s --check-prefix=Z80

// Z80: error: unknown target 'z80'; the targets are cpu, {{.*}}generic

!u8 = !quant.uniform<u8:f32, 1.0>
!centred = !quant.uniform<u8:f32, 1.0:128>
!s8 = !quant.uniform<i8:f32, 1.0>

// CHECK-LABEL: @floats
// CHECK-SAME: {qkit.chunk = 1 : i64, qkit.target = "[[TARGET]]"}
// CHECK-NEXT: #qkit.schedule<fma,
func.func @floats(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %w = qkit.constant dense<1.0> : tensor<2x2xf32>
  %b = qkit.constant dense<0.0> : tensor<2xf32>
  %0 = qkit.matmul %x, %w, %b : (tensor<1x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  return %0 : tensor<1x2xf32>
}

// CHECK-LABEL: @pair_safety
func.func @pair_safety(%x: tensor<1x4x!u8>)
    -> (tensor<1x1xf32>, tensor<1x1xf32>, tensor<1x1xf32>, tensor<1x1xf32>, tensor<1x1xf32>) {
  %b = qkit.constant dense<0> : tensor<1xi32>
  // CHECK: #qkit.schedule<[[FASTEST]],
  %safe = qkit.constant dense<[[1], [127], [127], [1]]> : tensor<4x1xi8> as tensor<4x1x!s8>
  %0 = qkit.matmul %x, %safe, %b
      : (tensor<1x4x!u8>, tensor<4x1x!s8>, tensor<1xi32>) -> tensor<1x1xf32>
  // CHECK: #qkit.schedule<[[UNSAFE]],
  %above = qkit.constant dense<[[0], [0], [127], [2]]> : tensor<4x1xi8> as tensor<4x1x!s8>
  %1 = qkit.matmul %x, %above, %b
      : (tensor<1x4x!u8>, tensor<4x1x!s8>, tensor<1xi32>) -> tensor<1x1xf32>
  // CHECK: #qkit.schedule<[[UNSAFE]],
  %below = qkit.constant dense<[[-128], [-1], [0], [0]]> : tensor<4x1xi8> as tensor<4x1x!s8>
  %2 = qkit.matmul %x, %below, %b
      : (tensor<1x4x!u8>, tensor<4x1x!s8>, tensor<1xi32>) -> tensor<1x1xf32>
  // The pair sums to 128, but 128 is no s8.
  // CHECK: #qkit.schedule<widened,
  %wide = qkit.constant dense<[[128], [0], [0], [0]]> : tensor<4x1xui8> as tensor<4x1x!u8>
  %3 = qkit.matmul %x, %wide, %b
      : (tensor<1x4x!u8>, tensor<4x1x!u8>, tensor<1xi32>) -> tensor<1x1xf32>
  // Less their zero point, these are small.
  // CHECK: #qkit.schedule<[[FASTEST]],
  %offset = qkit.constant dense<130> : tensor<4x1xui8> as tensor<4x1x!centred>
  %4 = qkit.matmul %x, %offset, %b
      : (tensor<1x4x!u8>, tensor<4x1x!centred>, tensor<1xi32>) -> tensor<1x1xf32>
  return %0, %1, %2, %3, %4
      : tensor<1x1xf32>, tensor<1x1xf32>, tensor<1x1xf32>, tensor<1x1xf32>, tensor<1x1xf32>
}

// The products add up to 255 * 128 = 32640 at most, and 2^31 - 1 - 32640 is 2147451007.
// CHECK-LABEL: @edge_of_32_bits
func.func @edge_of_32_bits(%x: tensor<1x2x!u8>, %centred: tensor<1x2x!centred>)
    -> (tensor<1x1xf32>, tensor<1x1xf32>, tensor<1x1xf32>) {
  %w = qkit.constant dense<[[127], [1]]> : tensor<2x1xi8> as tensor<2x1x!s8>
  %fits = qkit.constant dense<2147451007> : tensor<1xi32>
  %past = qkit.constant dense<2147451008> : tensor<1xi32>
  // CHECK: #qkit.schedule<[[FASTEST]],
  %0 = qkit.matmul %x, %w, %fits
      : (tensor<1x2x!u8>, tensor<2x1x!s8>, tensor<1xi32>) -> tensor<1x1xf32>
  // CHECK: #qkit.schedule<long_sums,
  %1 = qkit.matmul %x, %w, %past
      : (tensor<1x2x!u8>, tensor<2x1x!s8>, tensor<1xi32>) -> tensor<1x1xf32>
  // No step of this input is beyond 128.
  // CHECK: #qkit.schedule<[[FASTEST]],
  %2 = qkit.matmul %centred, %w, %past
      : (tensor<1x2x!centred>, tensor<2x1x!s8>, tensor<1xi32>) -> tensor<1x1xf32>
  return %0, %1, %2 : tensor<1x1xf32>, tensor<1x1xf32>, tensor<1x1xf32>
}

// CHECK-LABEL: @groups
func.func @groups(%x: tensor<1x3x3x2x!u8>) -> (tensor<1x1x1x2xf32>, tensor<1x1x1x4xf32>) {
  // CHECK: #qkit.schedule<depthwise,
  %w0 = qkit.constant dense<127> : tensor<2x3x3x1xi8> as tensor<2x3x3x1x!s8>
  %b0 = qkit.constant dense<0> : tensor<2xi32>
  %0 = qkit.conv %x, %w0, %b0 {groups = 2}
      : (tensor<1x3x3x2x!u8>, tensor<2x3x3x1x!s8>, tensor<2xi32>) -> tensor<1x1x1x2xf32>
  // Two outputs share each input channel.
  // CHECK: #qkit.schedule<[[FASTEST]],
  %w1 = qkit.constant dense<1> : tensor<4x3x3x1xi8> as tensor<4x3x3x1x!s8>
  %b1 = qkit.constant dense<0> : tensor<4xi32>
  %1 = qkit.conv %x, %w1, %b1 {groups = 2}
      : (tensor<1x3x3x2x!u8>, tensor<4x3x3x1x!s8>, tensor<4xi32>) -> tensor<1x1x1x4xf32>
  return %0, %1 : tensor<1x1x1x2xf32>, tensor<1x1x1x4xf32>
}

// CHECK-LABEL: @overrides_stay
// CHECK-SAME: qkit.chunk = 7 :
// CHECK-NEXT: <long_sums, pixels = 3, vectors = 5, task_lines = 2, task_tiles = 4, task_blocks = 6>
func.func @overrides_stay(%x: tensor<?x2x!u8>) -> tensor<?x2x!u8> attributes {qkit.chunk = 7} {
  %w = qkit.constant dense<1> : tensor<2x2xi8> as tensor<2x2x!s8>
  %b = qkit.constant dense<0> : tensor<2xi32>
  %0 = qkit.matmul %x, %w, %b {
      qkit.schedule = #qkit.schedule<long_sums, pixels = 3, vectors = 5,
                                     task_lines = 2, task_tiles = 4, task_blocks = 6>}
      : (tensor<?x2x!u8>, tensor<2x2x!s8>, tensor<2xi32>) -> tensor<?x2x!u8>
  return %0 : tensor<?x2x!u8>
}

// A chunk of the largest tensor takes 256 KiB, and a sample of this one takes 32.
// CHECK-LABEL: @chunk
// CHECK-SAME: qkit.chunk = 8 :
func.func @chunk(%x: tensor<?x8192x!u8>) -> tensor<?x8192xf32> {
  %0 = qkit.dequantize %x : tensor<?x8192x!u8> to tensor<?x8192xf32>
  %1 = qkit.softmax %0 {axis = 1} : (tensor<?x8192xf32>) -> tensor<?x8192xf32>
  return %1 : tensor<?x8192xf32>
}

// A lone kernel passes nothing on that a chunk would keep in cache.
// CHECK-LABEL: @chunk_of_one_kernel
// CHECK-SAME: qkit.chunk = 16777216 :
func.func @chunk_of_one_kernel(%x: tensor<?x8192x!u8>) -> tensor<?x8192xf32> {
  %0 = qkit.dequantize %x : tensor<?x8192x!u8> to tensor<?x8192xf32>
  return %0 : tensor<?x8192xf32>
}
