// RUN: qkit-opt %s --qkit-to-kernels=target=avx2 --convert-qkit-to-cpu --canonicalize \
// RUN:   | FileCheck %s --implicit-check-not=quant.uniform

!u8 = !quant.uniform<u8:f32, 0.5:3>
!s8 = !quant.uniform<i8:f32, 0.25>

// The segments are the parameters of the copy, those of the layer, and its packed weights.
// CHECK: module attributes {qkit.segments = array<i64: 0, 128, 4160>,
// CHECK-SAME: qkit.thread_memory = 64 : i64, qkit.weights = dense_resource<weights>

// The tile's four sums stay in registers, and are rescaled once the loop is over.
// CHECK-LABEL: func.func private @matmul_1(
// CHECK: %[[SUMS:[0-9]+]]:4 = scf.for {{.*}} iter_args(%[[FIRST:arg[0-9]+]] =
// CHECK-NOT: llvm.store
// CHECK: qkit.dot %[[FIRST]], {{.*}} {pair_safe} : vector<8xi32>, vector<32xi8>
// CHECK-NOT: llvm.store
// CHECK: scf.yield
// CHECK: %[[SUMS]]#0
// CHECK: arith.sitofp
// CHECK: llvm.store {{.*}}xi8>

// The entry launches the input's copy and the layer for one chunk after another.
// CHECK-LABEL: func.func @qkit_main(
// CHECK: scf.for {{.*}} step %c6_i64
// CHECK-COUNT-2: call @qkitLaunch
// CHECK-NEXT: }
func.func @model(%x: tensor<?x256x!u8>) -> tensor<?x16x!u8> attributes {qkit.chunk = 6} {
  %w = qkit.constant dense<1> : tensor<256x16xi8> as tensor<256x16x!s8>
  %b = qkit.constant dense<0> : tensor<16xi32>
  %0 = qkit.matmul %x, %w, %b {
      qkit.schedule = #qkit.schedule<pairs, pixels = 2, vectors = 2,
                                     task_lines = 1, task_tiles = 1, task_blocks = 1>}
      : (tensor<?x256x!u8>, tensor<256x16x!s8>, tensor<16xi32>) -> tensor<?x16x!u8>
  return %0 : tensor<?x16x!u8>
}
