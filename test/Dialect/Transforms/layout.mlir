// RUN: qkit-opt %s --qkit-layout | FileCheck %s --check-prefixes=CHECK,REORDER
// RUN: qkit-opt %s --qkit-layout=reorder-columns=false | FileCheck %s --check-prefixes=CHECK,KEEP

// CHECK-LABEL: @transposes_reach_the_edges
// CHECK-DAG: %[[X:.*]] = qkit.transpose %arg0 {permutation = array<i64: 0, 2, 3, 1>}
// CHECK-DAG: %[[W:.*]] = qkit.transpose %arg1 {permutation = array<i64: 0, 2, 3, 1>}
// CHECK-DAG: %[[OFFSETS:.*]] = qkit.constant {{.*}} : tensor<1x1x1x2xf32>
// CHECK: qkit.conv %[[X]], %[[W]], %arg2 : {{.*}} -> tensor<?x4x4x2xf32>
// CHECK-NEXT: qkit.add %{{.*}}, %[[OFFSETS]]
// CHECK-NEXT: qkit.concat {{.*}} {axis = 3 : i64}
// CHECK-NEXT: qkit.max_pool {{.*}} -> tensor<?x3x3x4xf32>
// CHECK-NEXT: qkit.softmax {{.*}} {axis = 1 : i64}
// CHECK-NEXT: qkit.transpose {{.*}} {permutation = array<i64: 0, 3, 1, 2>}
// CHECK-NEXT: return
func.func @transposes_reach_the_edges(%x: tensor<?x3x5x5xf32>, %w: tensor<2x3x2x2xf32>,
    %b: tensor<2xf32>) -> tensor<?x4x3x3xf32> {
  %offsets = qkit.constant dense<[[[1.0]], [[2.0]]]> : tensor<2x1x1xf32>
  %0 = qkit.conv %x, %w, %b {layout = #qkit.layout<nchw>}
      : (tensor<?x3x5x5xf32>, tensor<2x3x2x2xf32>, tensor<2xf32>) -> tensor<?x2x4x4xf32>
  %1 = qkit.add %0, %offsets : (tensor<?x2x4x4xf32>, tensor<2x1x1xf32>) -> tensor<?x2x4x4xf32>
  %2 = qkit.concat %0, %1 {axis = 1}
      : (tensor<?x2x4x4xf32>, tensor<?x2x4x4xf32>) -> tensor<?x4x4x4xf32>
  %3 = qkit.max_pool %2 {kernel = array<i64: 2, 2>, layout = #qkit.layout<nchw>}
      : (tensor<?x4x4x4xf32>) -> tensor<?x4x3x3xf32>
  %4 = qkit.softmax %3 {axis = 2} : (tensor<?x4x3x3xf32>) -> tensor<?x4x3x3xf32>
  return %4 : tensor<?x4x3x3xf32>
}

// CHECK-LABEL: @unit_axes_need_no_transpose
// CHECK-NEXT: qkit.reshape %arg0 to [0, 4, 4, 1]
// CHECK-NEXT: qkit.avg_pool
// CHECK-NEXT: qkit.reshape {{.*}} to [0, 1, 3, 3]
func.func @unit_axes_need_no_transpose(%x: tensor<?x1x4x4xf32>) -> tensor<?x1x3x3xf32> {
  %0 = qkit.avg_pool %x {kernel = array<i64: 2, 2>, layout = #qkit.layout<nchw>}
      : (tensor<?x1x4x4xf32>) -> tensor<?x1x3x3xf32>
  return %0 : tensor<?x1x3x3xf32>
}

// CHECK-LABEL: @one_transposed_operand_stays
// CHECK-NEXT: qkit.transpose
// CHECK-NEXT: qkit.add
func.func @one_transposed_operand_stays(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %0 = qkit.transpose %x {permutation = array<i64: 1, 0>} : (tensor<2x2xf32>) -> tensor<2x2xf32>
  %1 = qkit.add %0, %x : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return %1 : tensor<2x2xf32>
}

!u8 = !quant.uniform<u8:f32, 1.0>
!s8 = !quant.uniform<i8:f32, 1.0>

// Pixel p of channel c was row 2c + p of the weights, and becomes row 3p + c.
// CHECK-LABEL: @flattening_matmul
// REORDER: qkit.constant dense<{{..}}0], [2], [4], [1], [3], [5]]>
// REORDER-NOT: qkit.transpose
// KEEP: qkit.constant dense<{{..}}0], [1], [2], [3], [4], [5]]>
// KEEP: qkit.transpose
// CHECK: qkit.matmul
func.func @flattening_matmul(%x: tensor<?x1x2x3x!u8>, %b: tensor<1xi32>) -> tensor<?x1xf32> {
  %w = qkit.constant dense<[[0], [1], [2], [3], [4], [5]]> : tensor<6x1xi8> as tensor<6x1x!s8>
  %0 = qkit.transpose %x {permutation = array<i64: 0, 3, 1, 2>}
      : (tensor<?x1x2x3x!u8>) -> tensor<?x3x1x2x!u8>
  %1 = qkit.reshape %0 {shape = array<i64: 0, -1>} : (tensor<?x3x1x2x!u8>) -> tensor<?x6x!u8>
  %2 = qkit.matmul %1, %w, %b : (tensor<?x6x!u8>, tensor<6x1x!s8>, tensor<1xi32>) -> tensor<?x1xf32>
  return %2 : tensor<?x1xf32>
}

// CHECK-LABEL: @transposed_batch_stays
// CHECK: qkit.transpose
func.func @transposed_batch_stays(%x: tensor<2x2x3xf32>, %b: tensor<1xf32>) -> tensor<2x1xf32> {
  %w = qkit.constant dense<1.0> : tensor<6x1xf32>
  %0 = qkit.transpose %x {permutation = array<i64: 1, 0, 2>}
      : (tensor<2x2x3xf32>) -> tensor<2x2x3xf32>
  %1 = qkit.reshape %0 {shape = array<i64: 0, -1>} : (tensor<2x2x3xf32>) -> tensor<2x6xf32>
  %2 = qkit.matmul %1, %w, %b : (tensor<2x6xf32>, tensor<6x1xf32>, tensor<1xf32>) -> tensor<2x1xf32>
  return %2 : tensor<2x1xf32>
}

// CHECK-LABEL: @patches_become_tokens
// CHECK-NEXT: qkit.reshape %arg0 to [0, 6, 4]
// CHECK-NEXT: return
func.func @patches_become_tokens(%x: tensor<?x2x3x4xf32>) -> tensor<?x6x4xf32> {
  %0 = qkit.transpose %x {permutation = array<i64: 0, 3, 1, 2>}
      : (tensor<?x2x3x4xf32>) -> tensor<?x4x2x3xf32>
  %1 = qkit.reshape %0 to [0, 4, 6] : (tensor<?x4x2x3xf32>) -> tensor<?x4x6xf32>
  %2 = qkit.transpose %1 {permutation = array<i64: 0, 2, 1>} : (tensor<?x4x6xf32>) -> tensor<?x6x4xf32>
  return %2 : tensor<?x6x4xf32>
}
