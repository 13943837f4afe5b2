// DEFINE: %{shapes} = qkit-opt %s --qkit-specialize-shapes
// RUN: %{shapes}=shapes=9x4,7,7,6,5x4 | FileCheck %s --check-prefixes=CHECK,FREE
// RUN: %{shapes} | FileCheck %s --check-prefixes=CHECK,FREE
// RUN: %{shapes}='shapes=9x4,7,7,6,5x4 fix-batch' | FileCheck %s --check-prefix=FIXED
// RUN: %{shapes}=shapes=9x4,7,7,6,1x4 | FileCheck %s --check-prefixes=CHECK,BROADCAST

// A table and its lists stay free, apart from the batch.
// CHECK-LABEL: @model
// CHECK-SAME: %arg0: tensor<?x4xf32> {qkit.extent = #qkit.extent<own>}
// CHECK-SAME: %arg1: tensor<?xi64> {qkit.extent = #qkit.extent<own>}
// CHECK-SAME: %arg2: tensor<?xf32> {qkit.extent = #qkit.extent<own>}

// Six boundaries agree with a batch of five.
// FREE-SAME: %arg3: tensor<?xi32> {qkit.extent = #qkit.extent<batch_and_one>}
// FREE-SAME: %arg4: tensor<?x4xf32>) -> tensor<?x4xf32>
// FIXED: %arg0: tensor<9x4xf32> {{.*}}, %arg3: tensor<6xi32> {{.*}}, %arg4: tensor<5x4xf32>) -> tensor<5x4xf32>
// BROADCAST-SAME: %arg3: tensor<?xi32> {{.*}}, %arg4: tensor<1x4xf32>) -> tensor<?x4xf32>
func.func @model(%table: tensor<?x4xf32>, %indices: tensor<?xi64>, %weights: tensor<?xf32>,
                 %boundaries: tensor<?xi32>, %dense: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %0 = qkit.sparse_lengths_reduce %table, %indices, %boundaries, %weights
      {split = #qkit.split<boundaries>}
      : (tensor<?x4xf32>, tensor<?xi64>, tensor<?xi32>, tensor<?xf32>) -> tensor<?x4xf32>
  %1 = qkit.add %0, %dense : (tensor<?x4xf32>, tensor<?x4xf32>) -> tensor<?x4xf32>
  return %1 : tensor<?x4xf32>
}
