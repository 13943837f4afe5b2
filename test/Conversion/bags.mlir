// RUN: qkit-opt %s --qkit-to-kernels=target=avx2 --convert-qkit-to-cpu \
// RUN:   | FileCheck %s --implicit-check-not=fastmath

// The bag's 16 sums stay in registers. A bad index is skipped, and is reported only after the loop.
// CHECK-LABEL: func.func private @sparse_lengths_reduce_0(
// CHECK: scf.for {{.*}} -> (vector<8xf32>, vector<8xf32>)
// CHECK-NOT: {{call|llvm.store}}
// CHECK: llvm.intr.prefetch
// CHECK-NOT: {{call|llvm.store}}
// CHECK: %[[IS_ROW:.*]] = arith.cmpi ult
// CHECK-NEXT: scf.if %[[IS_ROW]]
// CHECK-NOT: {{call|llvm.store}}
// CHECK: %[[BIASED:.*]] = arith.addf %arg
// CHECK-NEXT: math.fma %{{.*}}, %{{.*}}, %[[BIASED]] : vector<8xf32>
// CHECK-NOT: {{call|llvm.store}}
// CHECK: scf.yield
// CHECK: call @qkitReport

// The bags are checked once, before the first chunk.
// CHECK-LABEL: func.func @qkit_main(
// CHECK: call @qkitLocateBags
// CHECK: scf.for
// CHECK: call @qkitLaunch
func.func @model(%table: tensor<?x12xui8>, %indices: tensor<?xi64>, %lengths: tensor<?xi32>)
    -> tensor<?x16xf32> {
  %0 = qkit.sparse_lengths_reduce %table, %indices, %lengths {bits = 4}
      : (tensor<?x12xui8>, tensor<?xi64>, tensor<?xi32>) -> tensor<?x16xf32>
  return %0 : tensor<?x16xf32>
}
