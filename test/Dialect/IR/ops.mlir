// Every op survives the custom form, the generic form and bytecode.
// RUN: qkit-opt %s | qkit-opt | FileCheck %s
// RUN: qkit-opt %s --mlir-print-op-generic | qkit-opt | FileCheck %s
// RUN: qkit-opt %s --emit-bytecode | qkit-opt | FileCheck %s

!u8 = !quant.uniform<u8:f32, 0.5:10>
!other = !quant.uniform<u8:f32, 0.25:3>
// CHECK: !per_axis = !quant.uniform<i8:f32:0, {5.000000e-01,2.500000e-01}>
!w = !quant.uniform<i8:f32:0, {0.5, 0.25}>

// CHECK-LABEL: @constants
func.func @constants() {
  // CHECK-NEXT: qkit.constant dense<1.500000e+00> : tensor<2xf32>{{$}}
  %0 = qkit.constant dense<1.5> : tensor<2xf32>
  // CHECK-NEXT: qkit.constant dense<[1, -2]> : tensor<2xi8> as tensor<2x!per_axis>
  %1 = qkit.constant dense<[1, -2]> : tensor<2xi8> as tensor<2x!w>
  // CHECK-NEXT: qkit.constant dense_resource<blob> : tensor<2xi32>{{$}}
  %2 = qkit.constant dense_resource<blob> : tensor<2xi32>
  return
}

// CHECK-LABEL: @movement
func.func @movement(%x: tensor<?x2x3xf32>) {
  // CHECK-NEXT: qkit.reshape %arg0 to [0, -1] : {{.*}} -> tensor<?x6xf32>
  %0 = qkit.reshape %x {shape = array<i64: 0, -1>} : (tensor<?x2x3xf32>) -> tensor<?x6xf32>
  // CHECK-NEXT: qkit.transpose %arg0 {permutation = array<i64: 2, 0, 1>}
  %1 = qkit.transpose %x {permutation = array<i64: 2, 0, 1>}
      : (tensor<?x2x3xf32>) -> tensor<3x?x2xf32>
  // CHECK-NEXT: qkit.concat %arg0, %arg0 {axis = 1 : i64}
  %2 = qkit.concat %x, %x {axis = 1} : (tensor<?x2x3xf32>, tensor<?x2x3xf32>) -> tensor<?x4x3xf32>
  return
}

// CHECK-LABEL: @conversions
func.func @conversions(%x: tensor<4xf32>) {
  // CHECK-NEXT: qkit.quantize %arg0 : tensor<4xf32> to [[U8:tensor<.*5.000000e-01:10>>]]
  %0 = qkit.quantize %x : tensor<4xf32> to tensor<4x!u8>
  // CHECK-NEXT: qkit.requantize %0 : [[U8]] to [[OTHER:tensor<.*2.500000e-01:3>>]]
  %1 = qkit.requantize %0 : tensor<4x!u8> to tensor<4x!other>
  // CHECK-NEXT: qkit.recast %1 : [[OTHER]] to [[U8]]
  %2 = qkit.recast %1 : tensor<4x!other> to tensor<4x!u8>
  // CHECK-NEXT: qkit.dequantize %2 : [[U8]] to tensor<4xf32>
  %3 = qkit.dequantize %2 : tensor<4x!u8> to tensor<4xf32>
  return
}

// CHECK-LABEL: @pointwise
func.func @pointwise(%x: tensor<2x4xf32>, %y: tensor<4xf32>) {
  // CHECK-NEXT: qkit.relu %arg0 : tensor<2x4xf32>
  %0 = qkit.relu %x : tensor<2x4xf32>
  // CHECK-NEXT: qkit.clip %arg0 {max = 0x7F800000 : f32, min = -1.000000e+00 : f32}
  %1 = qkit.clip %x {min = -1.0 : f32, max = 0x7F800000 : f32} : tensor<2x4xf32>
  // CHECK-NEXT: qkit.relu_grad %0, %arg1 : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  %2 = qkit.relu_grad %0, %y : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  // CHECK-NEXT: qkit.add %arg0, %arg1
  %3 = qkit.add %x, %y : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  // CHECK-NEXT: qkit.mul %arg1, %arg0
  %4 = qkit.mul %y, %x : (tensor<4xf32>, tensor<2x4xf32>) -> tensor<2x4xf32>
  // CHECK-NEXT: qkit.minimum %arg0, %arg1 : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  %5 = qkit.minimum %x, %y : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  // CHECK-NEXT: qkit.sigmoid %arg1 : tensor<4xf32>
  %6 = qkit.sigmoid %y : tensor<4xf32>
  return
}

// CHECK-LABEL: @conv
func.func @conv(%x: tensor<?x7x7x2x!u8>, %w: tensor<2x2x2x1x!w>, %b: tensor<2xi32>,
    %r: tensor<?x3x8x2x!u8>) {
  // CHECK-NEXT: qkit.conv %arg0, %arg1, %arg2, %arg3
  // CHECK-SAME: {dilations = array<i64: 2, 1>, groups = 2 : i64, pads = array<i64: 0, 1, 1, 1>,
  // CHECK-SAME: strides = array<i64: 2, 1>}
  %0 = qkit.conv %x, %w, %b, %r
      {dilations = array<i64: 2, 1>, groups = 2, pads = array<i64: 0, 1, 1, 1>,
       strides = array<i64: 2, 1>}
      : (tensor<?x7x7x2x!u8>, tensor<2x2x2x1x!w>, tensor<2xi32>, tensor<?x3x8x2x!u8>)
      -> tensor<?x3x8x2x!u8>
  return
}

// CHECK-LABEL: @pools
func.func @pools(%x: tensor<1x2x5x5xf32>) {
  // CHECK-NEXT: qkit.max_pool %arg0 {ceil_mode, kernel = array<i64: 2, 2>,
  // CHECK-SAME: layout = #qkit.layout<nchw>, strides = array<i64: 2, 2>}
  %0 = qkit.max_pool %x
      {ceil_mode, kernel = array<i64: 2, 2>, layout = #qkit.layout<nchw>,
       strides = array<i64: 2, 2>} : (tensor<1x2x5x5xf32>) -> tensor<1x2x3x3xf32>
  // CHECK-NEXT: qkit.avg_pool %arg0 {auto_pad = #qkit.auto_pad<same_lower>, count_pads,
  %1 = qkit.avg_pool %x
      {auto_pad = #qkit.auto_pad<same_lower>, count_pads, kernel = array<i64: 2, 2>}
      : (tensor<1x2x5x5xf32>) -> tensor<1x2x5x5xf32>
  return
}

// CHECK-LABEL: @rows
func.func @rows(%x: tensor<?x4xf32>, %w: tensor<4x2xf32>, %p: tensor<2xf32>) {
  // CHECK-NEXT: qkit.matmul %arg0, %arg1, %arg2 : {{.*}} -> tensor<?x2xf32>
  %0 = qkit.matmul %x, %w, %p : (tensor<?x4xf32>, tensor<4x2xf32>, tensor<2xf32>) -> tensor<?x2xf32>
  // CHECK-NEXT: qkit.batch_norm %0, %arg2, %arg2, %arg2, %arg2 {epsilon = 5.000000e-01 : f32}
  %1 = qkit.batch_norm %0, %p, %p, %p, %p {epsilon = 0.5 : f32}
      : (tensor<?x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>)
      -> tensor<?x2xf32>
  // CHECK-NEXT: qkit.softmax %1 {axis = 1 : i64}
  %2 = qkit.softmax %1 {axis = 1} : (tensor<?x2xf32>) -> tensor<?x2xf32>
  return
}

// CHECK-LABEL: @tables
func.func @tables(%x: tensor<9x5xf16>, %indices: tensor<?xi64>, %offsets: tensor<?xi32>,
                  %weights: tensor<?xf32>, %bags: tensor<?x2x3xi32>) {
  // CHECK-NEXT: qkit.rowwise_quantize %arg0 {bits = 4 : i64} : {{.*}} -> tensor<9x7xui8>
  %0 = qkit.rowwise_quantize %x {bits = 4} : (tensor<9x5xf16>) -> tensor<9x7xui8>
  // CHECK-NEXT: qkit.rowwise_dequantize %0 {bits = 4 : i64} : {{.*}} -> tensor<9x6xf32>
  %1 = qkit.rowwise_dequantize %0 {bits = 4} : (tensor<9x7xui8>) -> tensor<9x6xf32>
  // CHECK-NEXT: qkit.sparse_lengths_reduce %0, %arg1, %arg2, %arg3
  // CHECK-SAME: {bits = 4 : i64, split = #qkit.split<offsets>, width = 5 : i64}
  %2 = qkit.sparse_lengths_reduce %0, %indices, %offsets, %weights
      {bits = 4, width = 5, split = #qkit.split<offsets>}
      : (tensor<9x7xui8>, tensor<?xi64>, tensor<?xi32>, tensor<?xf32>) -> tensor<?x5xf32>
  // CHECK-NEXT: qkit.gather_reduce %arg0, %arg4 {pooling = #qkit.pooling<mean>, wraps}
  %3 = qkit.gather_reduce %x, %bags {pooling = #qkit.pooling<mean>, wraps}
      : (tensor<9x5xf16>, tensor<?x2x3xi32>) -> tensor<?x2x5xf32>
  return
}

// CHECK-LABEL: @two_values
func.func @two_values(%x: tensor<?x3xf32>, %y: tensor<2x3xf64>, %s: tensor<1xf64>,
                      %t: tensor<1x3xf64>) {
  // CHECK-NEXT: qkit.sign %arg0 : (tensor<?x3xf32>) -> tensor<?x3xf32>
  %0 = qkit.sign %x : (tensor<?x3xf32>) -> tensor<?x3xf32>
  // CHECK-NEXT: qkit.step %arg0, %0, %arg0, %0 {inclusive}
  %1 = qkit.step %x, %0, %x, %0 {inclusive}
      : (tensor<?x3xf32>, tensor<?x3xf32>, tensor<?x3xf32>, tensor<?x3xf32>) -> tensor<?x3xf32>
  // CHECK-NEXT: qkit.binarize_weights %arg1 {axis = 1 : i64, scaling = #qkit.scaling<dorefa>}
  %2 = qkit.binarize_weights %y {axis = 1, scaling = #qkit.scaling<dorefa>}
      : (tensor<2x3xf64>) -> tensor<2x3xf64>
  // CHECK-NEXT: qkit.binarize_activations %arg1, %arg2, %arg3 : {{.*}} -> tensor<2x3xf64>
  %3 = qkit.binarize_activations %y, %s, %t
      : (tensor<2x3xf64>, tensor<1xf64>, tensor<1x3xf64>) -> tensor<2x3xf64>
  // CHECK-NEXT: qkit.binarize_activations_grad %arg1, %arg2, %arg3, %3
  // CHECK-SAME: -> (tensor<2x3xf64>, tensor<1xf64>, tensor<1x3xf64>)
  %4:3 = qkit.binarize_activations_grad %y, %s, %t, %3
      : (tensor<2x3xf64>, tensor<1xf64>, tensor<1x3xf64>, tensor<2x3xf64>)
      -> (tensor<2x3xf64>, tensor<1xf64>, tensor<1x3xf64>)
  return
}

// CHECK-LABEL: @bits
func.func @bits(%x: tensor<?x4x4x3xf32>, %t: tensor<3xf32>, %filters: tensor<8x3x3x3xi1>) {
  // CHECK-NEXT: qkit.constant dense<{{.}}[true, false, true]]> : tensor<1x3xi1>{{$}}
  %w = qkit.constant dense<[[true, false, true]]> : tensor<1x3xi1>
  // CHECK-NEXT: qkit.pack_bits %arg0, %arg1 : {{.*}} -> tensor<?x4x4x3xi1>
  %0 = qkit.pack_bits %x, %t : (tensor<?x4x4x3xf32>, tensor<3xf32>) -> tensor<?x4x4x3xi1>
  // CHECK-NEXT: qkit.binary_conv %1, %arg2
  // CHECK-SAME: {levels = #qkit.levels<plus_minus_one>, pads = array<i64: 1, 1, 0, 0>}
  %1 = qkit.binary_conv %0, %filters
      {levels = #qkit.levels<plus_minus_one>, pads = array<i64: 1, 1, 0, 0>}
      : (tensor<?x4x4x3xi1>, tensor<8x3x3x3xi1>) -> tensor<?x3x3x8xi32>
  // CHECK-NEXT: qkit.binary_matmul %1, %0 {levels = #qkit.levels<zero_one>}
  %2 = qkit.binary_matmul %0, %w {levels = #qkit.levels<zero_one>}
      : (tensor<?x4x4x3xi1>, tensor<1x3xi1>) -> tensor<?x4x4x1xf32>
  return
}

// CHECK-LABEL: @kernel
func.func @kernel(%x: tensor<4xf32>) {
  // CHECK-NEXT: qkit.kernel(%arg0) {buffer = #qkit.buffer<result 0>} : (tensor<4xf32>) ->
  // CHECK-NEXT: ^bb0(%arg1: tensor<4xf32>):
  // CHECK-NEXT: qkit.yield %arg1 : tensor<4xf32>
  %0 = qkit.kernel(%x) {buffer = #qkit.buffer<result 0>} : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<4xf32>):
    qkit.yield %in : tensor<4xf32>
  }
  return
}

// CHECK-LABEL: @dot
func.func @dot(%sums: vector<4xi32>, %x: vector<8xi16>, %w: vector<8xi16>) {
  // CHECK-NEXT: qkit.dot %arg0, %arg1, %arg2 : vector<4xi32>, vector<8xi16>
  %0 = qkit.dot %sums, %x, %w : vector<4xi32>, vector<8xi16>
  return
}

// CHECK-LABEL: @axes
func.func @axes(%x: tensor<?x4x!u8>, %n: tensor<2x4xi64>) {
  // CHECK-NEXT: qkit.slice %arg0 from -1 to 0 {axis = 1 : i64, step = -2 : i64}
  %0 = qkit.slice %x {axis = 1, start = -1, end = 0, step = -2}
      : (tensor<?x4x!u8>) -> tensor<?x2x!u8>
  // CHECK-NEXT: qkit.take %arg1 {axis = 0 : i64, indices = array<i64: 1, 1, 0>}
  %1 = qkit.take %n {axis = 0, indices = array<i64: 1, 1, 0>} : (tensor<2x4xi64>) -> tensor<3x4xi64>
  // CHECK-NEXT: qkit.pad %arg0 by [2, 1] {axis = 1 : i64, border = #qkit.border<wrap>}
  %2 = qkit.pad %x {axis = 1, pads = array<i64: 2, 1>, border = #qkit.border<wrap>}
      : (tensor<?x4x!u8>) -> tensor<?x7x!u8>
  // CHECK-NEXT: %[[ROWS:.*]] = qkit.dim %arg0, 0 : tensor<?x4x
  %3 = qkit.dim %x, 0 : tensor<?x4x!u8>
  // CHECK-NEXT: qkit.resize %arg0 to %[[ROWS]] {antialias, axis = 1 : i64,
  // CHECK-SAME: coordinates = #qkit.coordinates<align_corners>, filter = #qkit.filter<cubic>}
  %4 = qkit.resize %x to %3 {axis = 1, filter = #qkit.filter<cubic>, antialias,
                           coordinates = #qkit.coordinates<align_corners>}
      : (tensor<?x4x!u8>) -> tensor<?x?x!other>
  // CHECK-NEXT: qkit.reduce %arg1 {axis = 1 : i64, combiner = #qkit.combiner<last_argmax>}
  %5 = qkit.reduce %n {axis = 1, combiner = #qkit.combiner<last_argmax>}
      : (tensor<2x4xi64>) -> tensor<2x1xi64>
  return
}

// CHECK-LABEL: @plain_numbers
func.func @plain_numbers(%x: tensor<2x4xf32>, %n: tensor<4xi32>, %q: tensor<4x!u8>) {
  // CHECK-NEXT: qkit.div %arg0, %arg0
  %0 = qkit.div %x, %x : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x4xf32>
  // CHECK-NEXT: qkit.math %arg0 {function = #qkit.function<tanh>} : tensor<2x4xf32>
  %1 = qkit.math %x {function = #qkit.function<tanh>} : tensor<2x4xf32>
  // CHECK-NEXT: qkit.integer %arg1, %arg1 {kind = #qkit.operation<equal>}
  %2 = qkit.integer %n, %n {kind = #qkit.operation<equal>}
      : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  // CHECK-NEXT: qkit.cast %arg1 : tensor<4xi32> to tensor<4xui1>
  %3 = qkit.cast %n : tensor<4xi32> to tensor<4xui1>
  // CHECK-NEXT: qkit.lut %arg2 {table = dense<200> : tensor<256xui8>}
  %4 = qkit.lut %q {table = dense<200> : tensor<256xui8>} : tensor<4x!u8> to tensor<4x!other>
  return
}

// CHECK-LABEL: @batch_matmul
func.func @batch_matmul(%a: tensor<?x1x2x3x!u8>, %b: tensor<1x4x3x5x!other>) {
  // CHECK-NEXT: qkit.batch_matmul %arg0, %arg1 : {{.*}} -> tensor<?x4x2x5xf32>
  %0 = qkit.batch_matmul %a, %b
      : (tensor<?x1x2x3x!u8>, tensor<1x4x3x5x!other>) -> tensor<?x4x2x5xf32>
  return
}

// CHECK-LABEL: @dot_of_bytes
func.func @dot_of_bytes(%sums: vector<4xi32>, %short: vector<8xi16>, %x: vector<16xi8>) {
  // CHECK-NEXT: qkit.dot %arg0, %arg2, %arg2 {signed_lhs} : vector<4xi32>, vector<16xi8>
  %0 = qkit.dot %sums, %x, %x {signed_lhs} : vector<4xi32>, vector<16xi8>
  // CHECK-NEXT: qkit.dot %arg1, %arg2, %arg2 {pair_safe} : vector<8xi16>, vector<16xi8>
  %1 = qkit.dot %short, %x, %x {pair_safe} : vector<8xi16>, vector<16xi8>
  return
}

// CHECK-LABEL: @tiles
func.func @tiles(%p: !llvm.ptr) {
  // CHECK-NEXT: qkit.with_tiles rows 14 quads 6 {
  qkit.with_tiles rows 14 quads 6 {
    // CHECK-NEXT: qkit.load_tile 2 stride 0
    qkit.load_tile 2 stride 0
    // CHECK-NEXT: qkit.load_tile 6 from %arg0 stride 64 {once} : !llvm.ptr
    qkit.load_tile 6 from %p stride 64 {once} : !llvm.ptr
    // CHECK-NEXT: qkit.dot_tiles 1, 0
    qkit.dot_tiles 1, 0
    // CHECK-NEXT: qkit.store_tile 2 to %arg0 stride 128 : !llvm.ptr
    qkit.store_tile 2 to %p stride 128 : !llvm.ptr
  }
  return
}

// CHECK-LABEL: @lookup
func.func @lookup(%table: vector<16xi8>, %indices: vector<32xi8>) {
  // CHECK-NEXT: qkit.lookup %arg0, %arg1 : vector<16xi8>, vector<32xi8>
  %0 = qkit.lookup %table, %indices : vector<16xi8>, vector<32xi8>
  return
}

// CHECK-LABEL: @sizes
func.func @sizes(%x: tensor<?x?xf32>) {
  // CHECK-NEXT: %[[N:.*]] = qkit.dim %arg0, 1 : tensor<?x?xf32>
  %n = qkit.dim %x, 1 : tensor<?x?xf32>
  // CHECK-NEXT: %[[M:.*]] = qkit.size add [%[[N]], -1]
  %m = qkit.size add [%n, -1]
  // CHECK-NEXT: qkit.require at_most [%[[N]], 512]
  qkit.require at_most [%n, 512]
  // CHECK-NEXT: qkit.require equal [%[[N]], %[[M]]]
  qkit.require equal [%n, %m]
  // CHECK-NEXT: qkit.reshape %arg0 to [%[[N]], 1, -1]
  %0 = qkit.reshape %x to [%n, 1, -1] : (tensor<?x?xf32>) -> tensor<?x1x?xf32>
  // CHECK-NEXT: qkit.slice %arg0 from %[[M]] to %[[N]] {axis = 1 : i64}
  %1 = qkit.slice %x from %m to %n {axis = 1} : (tensor<?x?xf32>) -> tensor<?x?xf32>
  // CHECK-NEXT: qkit.slice %arg0 from 1 to %[[M]] {axis = 1 : i64}
  %2 = qkit.slice %x from 1 to %m {axis = 1} : (tensor<?x?xf32>) -> tensor<?x?xf32>
  // CHECK-NEXT: qkit.pad %arg0 by [0, %[[M]]] {axis = 0 : i64}
  %3 = qkit.pad %x by [0, %m] {axis = 0} : (tensor<?x?xf32>) -> tensor<?x?xf32>
  // CHECK-NEXT: qkit.broadcast %arg0 to [%[[M]], 1, 1]
  %4 = qkit.broadcast %x to [%m, 1, 1] : (tensor<?x?xf32>) -> tensor<?x?x?xf32>
  // CHECK-NEXT: qkit.iota %[[M]] : tensor<?xi64>
  %5 = qkit.iota %m : tensor<?xi64>
  // CHECK-NEXT: qkit.iota 0 : tensor<0xi64>
  %6 = qkit.iota 0 : tensor<0xi64>
  // CHECK-NEXT: qkit.from_sizes [2, %[[N]]] : tensor<2xi64>
  %7 = qkit.from_sizes [2, %n] : tensor<2xi64>
  return
}

// CHECK: blob: "0x040000000100000002000000"
{-# dialect_resources: {builtin: {blob: "0x040000000100000002000000"}} #-}
