// RUN: qkit-opt %s --qkit-simplify-moves | FileCheck %s

#add = #qkit.operation<add>
#mul = #qkit.operation<mul>
!grid = tensor<?x3xi64>

// `mask[arange(batch)[:, None], arange(3)]`, of a mask with 5 columns.
// CHECK-LABEL: @counters
// CHECK-NOT: qkit.iota
// CHECK: qkit.slice {{.*}} from 0 to 3 {axis = 1
// CHECK-NOT: qkit.gather
// CHECK: return
func.func @counters(%mask: tensor<?x5xui1>) -> tensor<1x?x1xui1> {
  %five = qkit.constant dense<5> : tensor<1xi64>
  %all_columns = qkit.constant dense<[0, 1, 2, 3, 4]> : tensor<5xi64>
  %columns = qkit.constant dense<[[0, 1, 2]]> : tensor<1x3xi64>
  %b = qkit.dim %mask, 0 : tensor<?x5xui1>
  %all_rows = qkit.iota %b : tensor<?xi64>
  %rows = qkit.reshape %all_rows to [0, 1] : (tensor<?xi64>) -> tensor<?x1xi64>
  %i = qkit.broadcast %rows to [%b, 3] : (tensor<?x1xi64>) -> !grid
  %j = qkit.broadcast %columns to [%b, 3] : (tensor<1x3xi64>) -> !grid
  %i0 = qkit.reshape %i to [-1] : (!grid) -> tensor<?xi64>
  %i1 = qkit.gather %all_rows, %i0 {axis = 0} : (tensor<?xi64>, tensor<?xi64>) -> tensor<?xi64>
  %i2 = qkit.reshape %i1 to [-1, 3] : (tensor<?xi64>) -> !grid
  %j0 = qkit.reshape %j to [-1] : (!grid) -> tensor<?xi64>
  %j1 = qkit.gather %all_columns, %j0 {axis = 0} : (tensor<5xi64>, tensor<?xi64>) -> tensor<?xi64>
  %j2 = qkit.reshape %j1 to [-1, 3] : (tensor<?xi64>) -> !grid
  %starts = qkit.integer %i2, %five {kind = #mul} : (!grid, tensor<1xi64>) -> !grid
  %numbers = qkit.integer %starts, %j2 {kind = #add} : (!grid, !grid) -> !grid
  %list = qkit.reshape %numbers to [1, -1, 1] : (!grid) -> tensor<1x?x1xi64>
  %flat = qkit.reshape %mask to [1, -1, 1] : (tensor<?x5xui1>) -> tensor<1x?x1xui1>
  %y = qkit.gather %flat, %list {axis = 1} : (tensor<1x?x1xui1>, tensor<1x?x1xi64>) -> tensor<1x?x1xui1>
  return %y : tensor<1x?x1xui1>
}
