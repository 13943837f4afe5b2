// RUN: qkit-opt %s --qkit-expand-attention | FileCheck %s

!q = tensor<?x5x4x8xf32>
!k = tensor<?x5x2x8xf32>

// CHECK-LABEL: @only_floats_are_expanded
// CHECK: qkit.take %arg1 {axis = 2 : i64, indices = array<i64: 0, 0, 1, 1>}
// CHECK: qkit.batch_matmul {{.*}} -> tensor<?x4x5x5xf32>
// CHECK: qkit.softmax
// CHECK: qkit.batch_matmul {{.*}} -> tensor<?x4x5x8xf32>
// CHECK: qkit.attention {{.*}} {rounds,
func.func @only_floats_are_expanded(%q: !q, %k: !k) -> !q {
  %0 = qkit.attention %q, %k, %k {scale = 0.5 : f32} : (!q, !k, !k) -> !q
  %1 = qkit.attention %0, %k, %k {scale = 0.5 : f32, rounds} : (!q, !k, !k) -> !q
  return %1 : !q
}
