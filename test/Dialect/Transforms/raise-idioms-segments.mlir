// RUN: qkit-opt %s --qkit-raise-idioms | FileCheck %s

// CHECK-LABEL: @a_lookup_and_its_offsets
// CHECK-NEXT: qkit.sparse_lengths_reduce %arg0, %arg1, %arg2, %arg3 {split = #qkit.split<offsets>, wraps}
// CHECK-NEXT: return
func.func @a_lookup_and_its_offsets(%table: tensor<9x4xf32>, %i: tensor<5xi64>, %offsets: tensor<?xi32>,
    %w: tensor<5xf32>) -> tensor<?x4xf32> {
  %0 = qkit.reshape %i to [5, 1] : (tensor<5xi64>) -> tensor<5x1xi64>
  %1 = qkit.gather_reduce %table, %0 {wraps} : (tensor<9x4xf32>, tensor<5x1xi64>) -> tensor<5x4xf32>
  %2 = qkit.reshape %w to [5, 1] : (tensor<5xf32>) -> tensor<5x1xf32>
  %rows = qkit.mul %1, %2 : (tensor<5x4xf32>, tensor<5x1xf32>) -> tensor<5x4xf32>
  %all = qkit.iota 5 : tensor<5xi64>
  %wide = qkit.cast %offsets : tensor<?xi32> to tensor<?xi64>
  %end = qkit.constant dense<5> : tensor<1xi64>
  %3 = qkit.concat %wide, %end {axis = 0} : (tensor<?xi64>, tensor<1xi64>) -> tensor<?xi64>
  %4 = qkit.sparse_lengths_reduce %rows, %all, %3 {split = #qkit.split<boundaries>}
      : (tensor<5x4xf32>, tensor<5xi64>, tensor<?xi64>) -> tensor<?x4xf32>
  return %4 : tensor<?x4xf32>
}

// CHECK-LABEL: @another_end_stays
// CHECK: qkit.sparse_lengths_reduce {{.*}}boundaries
func.func @another_end_stays(%table: tensor<9x4xf32>, %i: tensor<?xi64>, %offsets: tensor<?xi64>)
    -> tensor<?x4xf32> {
  %n = qkit.dim %offsets, 0 : tensor<?xi64>
  %end = qkit.from_sizes [%n] : tensor<1xi64>
  %0 = qkit.concat %offsets, %end {axis = 0} : (tensor<?xi64>, tensor<1xi64>) -> tensor<?xi64>
  %1 = qkit.sparse_lengths_reduce %table, %i, %0 {split = #qkit.split<boundaries>}
      : (tensor<9x4xf32>, tensor<?xi64>, tensor<?xi64>) -> tensor<?x4xf32>
  return %1 : tensor<?x4xf32>
}

// CHECK-LABEL: @bags_of_one_length
// CHECK-NEXT: qkit.gather_reduce %arg0, %arg1 :
// CHECK-NEXT: return
func.func @bags_of_one_length(%table: tensor<9x4xf32>, %i: tensor<?x?xi64>) -> tensor<?x4xf32> {
  %bags = qkit.dim %i, 0 : tensor<?x?xi64>
  %length = qkit.dim %i, 1 : tensor<?x?xi64>
  %list = qkit.reshape %i to [-1] : (tensor<?x?xi64>) -> tensor<?xi64>
  %0 = qkit.iota %bags : tensor<?xi64>
  %step = qkit.from_sizes [%length] : tensor<1xi64>
  %offsets = qkit.integer %0, %step {kind = #qkit.operation<mul>}
      : (tensor<?xi64>, tensor<1xi64>) -> tensor<?xi64>
  %1 = qkit.sparse_lengths_reduce %table, %list, %offsets {split = #qkit.split<offsets>}
      : (tensor<9x4xf32>, tensor<?xi64>, tensor<?xi64>) -> tensor<?x4xf32>
  return %1 : tensor<?x4xf32>
}

// CHECK-LABEL: @bags_of_two_lengths_stay
// CHECK: qkit.sparse_lengths_reduce
func.func @bags_of_two_lengths_stay(%table: tensor<9x4xf32>, %i: tensor<4xi64>) -> tensor<2x4xf32> {
  %offsets = qkit.constant dense<[0, 1]> : tensor<2xi64>
  %0 = qkit.sparse_lengths_reduce %table, %i, %offsets {split = #qkit.split<offsets>}
      : (tensor<9x4xf32>, tensor<4xi64>, tensor<2xi64>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}
