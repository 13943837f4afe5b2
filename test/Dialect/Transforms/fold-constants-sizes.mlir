// RUN: qkit-opt %s --qkit-fold-constants | FileCheck %s

// PyTorch's `x.view(x.size(0) * 2, -1)`.
// CHECK-LABEL: @moves_and_arithmetic
// CHECK-NEXT: %[[B:.*]] = qkit.dim %arg0, 0
// CHECK-NEXT: %[[ROWS:.*]] = qkit.size mul [%[[B]], 2]
// CHECK-NEXT: %[[SIZES:.*]] = qkit.from_sizes [%[[ROWS]], -1]
// CHECK-NEXT: return %[[SIZES]]
func.func @moves_and_arithmetic(%x: tensor<?x6xf32>) -> tensor<2xi64> {
  %two = qkit.constant dense<2> : tensor<i64>
  %rest = qkit.constant dense<-1> : tensor<1xi64>
  %b = qkit.dim %x, 0 : tensor<?x6xf32>
  %shape = qkit.from_sizes [%b, 6] : tensor<2xi64>
  %batch = qkit.take %shape {axis = 0, indices = array<i64: 0>} : (tensor<2xi64>) -> tensor<1xi64>
  %rows = qkit.integer %batch, %two {kind = #qkit.operation<mul>}
      : (tensor<1xi64>, tensor<i64>) -> tensor<1xi64>
  %sizes = qkit.concat %rows, %rest {axis = 0} : (tensor<1xi64>, tensor<1xi64>) -> tensor<2xi64>
  return %sizes : tensor<2xi64>
}

// CHECK-LABEL: @symbols_cancel
// CHECK-NEXT: qkit.constant dense<6> : tensor<1xi64>
// CHECK-NEXT: return
func.func @symbols_cancel(%x: tensor<?x6xf32>) -> tensor<1xi64> {
  %b = qkit.dim %x, 0 : tensor<?x6xf32>
  %shape = qkit.from_sizes [%b, 6] : tensor<2xi64>
  %batch = qkit.slice %shape from 0 to 1 {axis = 0} : (tensor<2xi64>) -> tensor<1xi64>
  %count = qkit.reduce %shape {axis = 0, combiner = #qkit.combiner<product>}
      : (tensor<2xi64>) -> tensor<1xi64>
  %each = qkit.integer %count, %batch {kind = #qkit.operation<div>}
      : (tensor<1xi64>, tensor<1xi64>) -> tensor<1xi64>
  return %each : tensor<1xi64>
}

// PyTorch's `expand` puts 1 in the place of each -1, which no dimension is.
// CHECK-LABEL: @decided_select
// CHECK-NEXT: %[[B:.*]] = qkit.dim %arg0, 0
// CHECK-NEXT: qkit.from_sizes [%[[B]], 1]
// CHECK-NEXT: return
func.func @decided_select(%x: tensor<?xf32>) -> tensor<2xi64> {
  %one = qkit.constant dense<1> : tensor<i64>
  %keep = qkit.constant dense<-1> : tensor<i64>
  %b = qkit.dim %x, 0 : tensor<?xf32>
  %asked = qkit.from_sizes [%b, -1] : tensor<2xi64>
  %keeps = qkit.compare %asked, %keep {predicate = #qkit.predicate<eq>}
      : (tensor<2xi64>, tensor<i64>) -> tensor<2xui1>
  %sizes = qkit.select %keeps, %one, %asked
      : (tensor<2xui1>, tensor<i64>, tensor<2xi64>) -> tensor<2xi64>
  return %sizes : tensor<2xi64>
}

// CHECK-LABEL: @comparison_that_only_a_run_decides
// CHECK: qkit.compare
func.func @comparison_that_only_a_run_decides(%x: tensor<?xf32>) -> tensor<1xui1> {
  %one = qkit.constant dense<1> : tensor<i64>
  %b = qkit.dim %x, 0 : tensor<?xf32>
  %batch = qkit.from_sizes [%b] : tensor<1xi64>
  %is_one = qkit.compare %batch, %one {predicate = #qkit.predicate<eq>}
      : (tensor<1xi64>, tensor<i64>) -> tensor<1xui1>
  return %is_one : tensor<1xui1>
}

// CHECK-LABEL: @known_element_beside_data
// CHECK-NEXT: %[[B:.*]] = qkit.dim %arg0, 0
// CHECK-NEXT: qkit.from_sizes [0, %[[B]]]
// CHECK-NEXT: return
func.func @known_element_beside_data(%x: tensor<?xf32>, %n: tensor<1xi64>) -> tensor<2xi64> {
  %b = qkit.dim %x, 0 : tensor<?xf32>
  %batch = qkit.from_sizes [%b] : tensor<1xi64>
  %both = qkit.concat %n, %batch {axis = 0} : (tensor<1xi64>, tensor<1xi64>) -> tensor<2xi64>
  %last = qkit.slice %both from 1 to 2 {axis = 0} : (tensor<2xi64>) -> tensor<1xi64>
  %padded = qkit.pad %last by [1, 0] {axis = 0} : (tensor<1xi64>) -> tensor<2xi64>
  return %padded : tensor<2xi64>
}

// A size may not fit.
// CHECK-LABEL: @narrow_cast
// CHECK-COUNT-2: qkit.cast
func.func @narrow_cast(%x: tensor<?xf32>) -> tensor<1xi64> {
  %b = qkit.dim %x, 0 : tensor<?xf32>
  %batch = qkit.from_sizes [%b] : tensor<1xi64>
  %narrow = qkit.cast %batch : tensor<1xi64> to tensor<1xi32>
  %wide = qkit.cast %narrow : tensor<1xi32> to tensor<1xi64>
  return %wide : tensor<1xi64>
}
