// RUN: qkit-opt %s --qkit-specialize-shapes | FileCheck %s

// A sample may be many rows. The heads are counted, and the batch stays whole.
// CHECK-LABEL: @heads
// CHECK-SAME: (%arg0: tensor<?x?x64xf32>) -> tensor<?x4x16xf32>
// CHECK-NEXT: qkit.reshape %arg0 to [-1, 4, 16]
func.func @heads(%x: tensor<?x?x64xf32>) -> tensor<?x?x16xf32> {
  %batch = qkit.dim %x, 0 : tensor<?x?x64xf32>
  %length = qkit.dim %x, 1 : tensor<?x?x64xf32>
  %tokens = qkit.size mul [%batch, %length]
  %0 = qkit.reshape %x to [%tokens, -1, 16] : (tensor<?x?x64xf32>) -> tensor<?x?x16xf32>
  return %0 : tensor<?x?x16xf32>
}

// CHECK-LABEL: @mask_covers_the_past
// CHECK-DAG: %[[PAST:.*]] = qkit.dim %arg0, 1
// CHECK-DAG: %[[NEW:.*]] = qkit.dim %arg1, 1
// CHECK-DAG: %[[MASK:.*]] = qkit.dim %arg2, 1
// CHECK-DAG: %[[TOTAL:.*]] = qkit.size add [%[[PAST]], %[[NEW]]]
// CHECK: qkit.require equal [%[[TOTAL]], %[[MASK]]]
// CHECK-NOT: qkit.require
func.func @mask_covers_the_past(%past: tensor<?x?xf32>, %new: tensor<?x?xf32>,
                                %mask: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %0 = qkit.concat %past, %new {axis = 1} : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  %1 = qkit.add %0, %mask : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  return %1 : tensor<?x?xf32>
}

// There are only so many positions.
// CHECK-LABEL: @positions
// CHECK: %[[LENGTH:.*]] = qkit.dim %arg0, 1
// CHECK: %[[TAKEN:.*]] = qkit.size min [%[[LENGTH]], 512]
// CHECK: qkit.require equal [%[[LENGTH]], %[[TAKEN]]]
func.func @positions(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %table = qkit.constant dense<1.0> : tensor<512xf32>
  %length = qkit.dim %x, 1 : tensor<?x?xf32>
  %0 = qkit.slice %table from 0 to %length {axis = 0} : (tensor<512xf32>) -> tensor<?xf32>
  %1 = qkit.add %x, %0 : (tensor<?x?xf32>, tensor<?xf32>) -> tensor<?x?xf32>
  return %1 : tensor<?x?xf32>
}

// A chunk would count its samples from 0 again.
// CHECK-LABEL: @numbered_samples
// CHECK-SAME: %arg0: tensor<?xi64> {qkit.extent = #qkit.extent<own>}
func.func @numbered_samples(%x: tensor<?xi64>) -> tensor<?xi64> {
  %batch = qkit.dim %x, 0 : tensor<?xi64>
  %0 = qkit.iota %batch : tensor<?xi64>
  return %0 : tensor<?xi64>
}

// CHECK-LABEL: @empty_past
// CHECK: qkit.concat %arg1 {axis = 1
func.func @empty_past(%past: tensor<2x0xf32>, %new: tensor<2x?xf32>) -> tensor<2x?xf32> {
  %0 = qkit.concat %past, %new {axis = 1} : (tensor<2x0xf32>, tensor<2x?xf32>) -> tensor<2x?xf32>
  return %0 : tensor<2x?xf32>
}
