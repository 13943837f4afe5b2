// Every attribute survives text and bytecode.
// RUN: qkit-opt %s | qkit-opt | FileCheck %s
// RUN: qkit-opt %s --mlir-print-op-generic | qkit-opt | FileCheck %s
// RUN: qkit-opt %s --emit-bytecode | qkit-opt | FileCheck %s

// CHECK-LABEL: @enums
// CHECK-SAME: a = [#qkit.layout<nhwc>, #qkit.layout<nchw>]
// CHECK-SAME: b = [#qkit.auto_pad<same_upper>, #qkit.auto_pad<same_lower>]
// CHECK-SAME: c = [#qkit.pooling<sum>, #qkit.pooling<mean>]
// CHECK-SAME: d = [#qkit.split<lengths>, #qkit.split<offsets>, #qkit.split<boundaries>]
// CHECK-SAME: e = [#qkit.extent<batch>, #qkit.extent<batch_and_one>, #qkit.extent<own>]
func.func private @enums() attributes {
  a = [#qkit.layout<nhwc>, #qkit.layout<nchw>],
  b = [#qkit.auto_pad<same_upper>, #qkit.auto_pad<same_lower>],
  c = [#qkit.pooling<sum>, #qkit.pooling<mean>],
  d = [#qkit.split<lengths>, #qkit.split<offsets>, #qkit.split<boundaries>],
  e = [#qkit.extent<batch>, #qkit.extent<batch_and_one>, #qkit.extent<own>]}

// Bounds print with enough digits to tell any two floats apart.
// CHECK-LABEL: @ranges
// CHECK-SAME: #qkit.range<-1.5, 6.0>
// CHECK-SAME: #qkit.range<0.100000001, 1.00000012>
// CHECK-SAME: #qkit.range<1.40129846E-45, 3.40282347E+38>
// CHECK-SAME: #qkit.range<-1.0E+10, 0.0>
func.func private @ranges() attributes {
  a = [#qkit.range<-1.5, 6.0>, #qkit.range<0.1, 1.0000001>, #qkit.range<1.0e-45, 3.4028234e38>,
       #qkit.range<-1.0e10, 0.0>]}

// CHECK-LABEL: @distribution
// CHECK-SAME: #qkit.distribution<average = <0.0, 2.0>,
// CHECK-SAME: mean = 7.500000e-01 : f32, deviation = 1.500000e+00 : f32,
// CHECK-SAME: values = [0.000000e+00, 3.000000e+00], counts = [3, 1]>
func.func private @distribution() attributes {
  a = #qkit.distribution<average = <0.0, 2.0>, mean = 0.75 : f32, deviation = 1.5 : f32,
                         values = [0.0, 3.0], counts = [3, 1]>}

// CHECK-LABEL: @schedule
// CHECK-SAME: <long_sums, pixels = 32, vectors = 8, task_lines = 1, task_tiles = 2, task_blocks = 3>
func.func private @schedule() attributes {
  a = #qkit.schedule<long_sums, task_blocks = 3, task_tiles = 2, task_lines = 1,
                     vectors = 8, pixels = 32>}

// CHECK-LABEL: @splits
// CHECK-SAME: task_blocks = 2, splits = 3>
// CHECK-SAME: task_blocks = 2>
func.func private @splits() attributes {
  a = #qkit.schedule<mma, pixels = 64, vectors = 8, task_lines = 1,
                     task_tiles = 2, task_blocks = 2, splits = 3>,
  b = #qkit.schedule<bit_mma, pixels = 16, vectors = 4, task_lines = 1,
                     task_tiles = 4, task_blocks = 2, splits = 1>}

// CHECK-LABEL: @buffers
// CHECK-SAME: <result 3>, #qkit.buffer<workspace 0>, #qkit.buffer<workspace 64, halo = [0, 1, 2, 3]>
func.func private @buffers() attributes {
  a = [#qkit.buffer<result 3>, #qkit.buffer<workspace 0>,
       #qkit.buffer<workspace 64, halo = [0, 1, 2, 3]>]}

// CHECK-LABEL: @shared_buffers
// CHECK-SAME: <ring 0>, #qkit.buffer<ring 0, halo = [1, 1, 1, 1]>,
// CHECK-SAME: <workspace 0, channels = [0, 8]>,
// CHECK-SAME: <workspace 64, halo = [1, 0, 1, 0], channels = [7, 8]>
func.func private @shared_buffers() attributes {
  a = [#qkit.buffer<ring 0>, #qkit.buffer<ring 0, halo = [1, 1, 1, 1]>,
       #qkit.buffer<workspace 0, channels = [0, 8]>,
       #qkit.buffer<workspace 64, halo = [1, 0, 1, 0], channels = [7, 8]>]}

// CHECK-LABEL: @plan
// CHECK-SAME: {qkit.chunk = 4 : i64, qkit.target = "avx2", qkit.workspace = 64 : i64}
func.func private @plan() attributes {qkit.chunk = 4, qkit.target = "avx2", qkit.workspace = 64}
