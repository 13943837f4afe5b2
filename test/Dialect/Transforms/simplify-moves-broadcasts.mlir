// RUN: qkit-opt %s --qkit-simplify-moves | FileCheck %s

// CHECK-LABEL: @another_operand_has_the_shape
// CHECK-NEXT: %[[SMALL:.*]] = qkit.relu %arg1 : tensor<f32>
// CHECK-NEXT: %[[SUM:.*]] = qkit.add %arg0, %[[SMALL]]
// CHECK-NEXT: return %[[SUM]]
func.func @another_operand_has_the_shape(%x: tensor<?x4xf32>, %y: tensor<f32>) -> tensor<?x4xf32> {
  %n = qkit.dim %x, 0 : tensor<?x4xf32>
  %0 = qkit.broadcast %y to [%n, 4] : (tensor<f32>) -> tensor<?x4xf32>
  %1 = qkit.relu %0 : tensor<?x4xf32>
  %2 = qkit.add %x, %1 : (tensor<?x4xf32>, tensor<?x4xf32>) -> tensor<?x4xf32>
  return %2 : tensor<?x4xf32>
}

// The first axis of %x may be 1.
// CHECK-LABEL: @a_size_from_elsewhere_stays
// CHECK: qkit.broadcast
// CHECK-NEXT: qkit.add
func.func @a_size_from_elsewhere_stays(%x: tensor<?x4xf32>, %y: tensor<f32>, %like: tensor<?xf32>)
    -> tensor<?x4xf32> {
  %n = qkit.dim %like, 0 : tensor<?xf32>
  %0 = qkit.broadcast %y to [%n, 4] : (tensor<f32>) -> tensor<?x4xf32>
  %1 = qkit.add %x, %0 : (tensor<?x4xf32>, tensor<?x4xf32>) -> tensor<?x4xf32>
  return %1 : tensor<?x4xf32>
}
