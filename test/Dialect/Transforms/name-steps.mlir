// RUN: qkit-opt %s --qkit-name-steps --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @nameless
// CHECK-SAME: {qkit.name = "input0"}{{.*}} -> (tensor<4xf32> {qkit.name = "output0"})
// CHECK-NEXT: qkit.relu {{.*}} loc("relu_0"("relu"("relu_0")))
// CHECK-NEXT: qkit.add {{.*}} loc("add_1"("add"("add_1")))
func.func @nameless(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = qkit.relu %x : tensor<4xf32>
  %1 = qkit.add %0, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// A reshape only repeats a tensor, so it does not count.
// CHECK-LABEL: @last_op_of_a_node_keeps_the_name
// CHECK-NEXT: qkit.mul {{.*}} loc("bn"("BatchNorm"("y.1")))
// CHECK-NEXT: qkit.add {{.*}} loc("bn"("BatchNorm"("y")))
// CHECK-NEXT: qkit.reshape {{.*}} loc("bn"("BatchNorm"("y.2")))
func.func @last_op_of_a_node_keeps_the_name(%x: tensor<4xf32>) -> tensor<2x2xf32> {
  %0 = qkit.mul %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> loc("bn"("BatchNorm"("y")))
  %1 = qkit.add %0, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> loc("bn"("BatchNorm"("y")))
  %2 = qkit.reshape %1 {shape = array<i64: 2, 2>}
      : (tensor<4xf32>) -> tensor<2x2xf32> loc("bn"("BatchNorm"("y")))
  return %2 : tensor<2x2xf32>
}

// CHECK-LABEL: @inputs_come_first
// CHECK-SAME: {qkit.name = "x"}{{.*}} {qkit.name = "x.1"}
// CHECK-NEXT: qkit.add {{.*}} loc("sum"("Add"("x.2")))
func.func @inputs_come_first(%a: tensor<4xf32> {qkit.name = "x"},
    %b: tensor<4xf32> {qkit.name = "x"}) -> tensor<4xf32> {
  %0 = qkit.add %a, %b : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> loc("sum"("Add"("x")))
  return %0 : tensor<4xf32>
}
