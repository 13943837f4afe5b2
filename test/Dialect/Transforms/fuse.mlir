// RUN: qkit-opt %s --qkit-fuse | FileCheck %s

!u8 = !quant.uniform<u8:f32, 0.5:10>

// CHECK-LABEL: @layer_and_epilogue
// CHECK-NEXT: qkit.kernel(%arg0, %arg1) {schedule = #qkit.schedule<fma, pixels = 3,
// CHECK-NEXT: ^bb0(%[[X:.*]]: tensor<1x2xf32>, %[[Y:.*]]: tensor<2xf32>):
// CHECK-NEXT: %[[W:.*]] = qkit.constant
// CHECK-NEXT: %[[B:.*]] = qkit.constant
// CHECK-NEXT: qkit.matmul %[[X]], %[[W]], %[[B]] :
// CHECK-NEXT: qkit.add %{{.*}}, %[[Y]]
// CHECK-NEXT: qkit.relu
// CHECK-NEXT: qkit.quantize
// CHECK-NEXT: qkit.yield
func.func @layer_and_epilogue(%x: tensor<1x2xf32>, %y: tensor<2xf32>) -> tensor<1x2x!u8> {
  %w = qkit.constant dense<1.0> : tensor<2x2xf32>
  %b = qkit.constant dense<0.0> : tensor<2xf32>
  %0 = qkit.matmul %x, %w, %b {
      qkit.schedule = #qkit.schedule<fma, pixels = 3, vectors = 1,
                                     task_lines = 1, task_tiles = 1, task_blocks = 1>}
      : (tensor<1x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  %1 = qkit.add %0, %y : (tensor<1x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  %2 = qkit.relu %1 : tensor<1x2xf32>
  %3 = qkit.quantize %2 : tensor<1x2xf32> to tensor<1x2x!u8>
  return %3 : tensor<1x2x!u8>
}

// CHECK-LABEL: @what_ends_a_chain
func.func @what_ends_a_chain(%x: tensor<4xf32>, %wide: tensor<2x4xf32>)
    -> (tensor<4xf32>, tensor<4x4xf32>) {
  // A second user.
  // CHECK: qkit.relu
  // CHECK-NEXT: qkit.yield
  %0 = qkit.relu %x : tensor<4xf32>
  // A user that broadcasts.
  // CHECK: qkit.mul
  // CHECK-NEXT: qkit.yield
  %1 = qkit.mul %0, %0 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  // A user that is not pointwise.
  // CHECK: qkit.add
  // CHECK-NEXT: qkit.yield
  %2 = qkit.add %wide, %1 : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  // A concat as the anchor.
  // CHECK: qkit.concat
  // CHECK-NEXT: qkit.yield
  %3 = qkit.concat %2, %2 {axis = 0} : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<4x4xf32>
  %4 = qkit.relu %3 : tensor<4x4xf32>
  return %0, %4 : tensor<4xf32>, tensor<4x4xf32>
}

// CHECK-LABEL: @reshape_and_other_constants_stay_outside
// CHECK-NEXT: %[[C:.*]] = qkit.constant
// CHECK-NEXT: %[[X:.*]] = qkit.reshape %arg0
// CHECK-NEXT: qkit.kernel(%[[X]], %[[C]])
func.func @reshape_and_other_constants_stay_outside(%x: tensor<2x2xf32>) -> tensor<4xf32> {
  %c = qkit.constant dense<1.0> : tensor<4xf32>
  %0 = qkit.reshape %x {shape = array<i64: 4>} : (tensor<2x2xf32>) -> tensor<4xf32>
  %1 = qkit.add %0, %c : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @chain_has_at_most_sixteen_ops
// CHECK-COUNT-16: qkit.relu
// CHECK-NEXT: qkit.yield
// CHECK: qkit.relu
func.func @chain_has_at_most_sixteen_ops(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = qkit.relu %x : tensor<4xf32>
  %1 = qkit.relu %0 : tensor<4xf32>
  %2 = qkit.relu %1 : tensor<4xf32>
  %3 = qkit.relu %2 : tensor<4xf32>
  %4 = qkit.relu %3 : tensor<4xf32>
  %5 = qkit.relu %4 : tensor<4xf32>
  %6 = qkit.relu %5 : tensor<4xf32>
  %7 = qkit.relu %6 : tensor<4xf32>
  %8 = qkit.relu %7 : tensor<4xf32>
  %9 = qkit.relu %8 : tensor<4xf32>
  %10 = qkit.relu %9 : tensor<4xf32>
  %11 = qkit.relu %10 : tensor<4xf32>
  %12 = qkit.relu %11 : tensor<4xf32>
  %13 = qkit.relu %12 : tensor<4xf32>
  %14 = qkit.relu %13 : tensor<4xf32>
  %15 = qkit.relu %14 : tensor<4xf32>
  %16 = qkit.relu %15 : tensor<4xf32>
  return %16 : tensor<4xf32>
}

// CHECK-LABEL: @only_a_binary_layer_writes_bits
func.func @only_a_binary_layer_writes_bits(%x: tensor<1x2xf32>, %t: tensor<f32>)
    -> tensor<1x2xi1> {
  %w = qkit.constant dense<1.0> : tensor<2x2xf32>
  %b = qkit.constant dense<0.0> : tensor<2xf32>
  // CHECK: qkit.matmul
  // CHECK-NEXT: qkit.yield
  %0 = qkit.matmul %x, %w, %b : (tensor<1x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  // CHECK: qkit.pack_bits
  // CHECK-NEXT: qkit.yield
  %1 = qkit.pack_bits %0, %t : (tensor<1x2xf32>, tensor<f32>) -> tensor<1x2xi1>
  // CHECK: qkit.kernel
  // CHECK: qkit.constant dense<true>
  // CHECK-NEXT: qkit.binary_matmul
  // CHECK-NEXT: qkit.pack_bits
  %signs = qkit.constant dense<true> : tensor<2x2xi1>
  %2 = qkit.binary_matmul %1, %signs {levels = #qkit.levels<zero_one>}
      : (tensor<1x2xi1>, tensor<2x2xi1>) -> tensor<1x2xf32>
  %3 = qkit.pack_bits %2, %t : (tensor<1x2xf32>, tensor<f32>) -> tensor<1x2xi1>
  return %3 : tensor<1x2xi1>
}

// CHECK-LABEL: @side_results
// CHECK-NEXT: %[[OUTER:.*]]:3 = qkit.kernel(%arg0, %arg1)
// CHECK: %[[DX:.*]], %[[DS:.*]], %[[DT:.*]] = qkit.binarize_activations_grad
// CHECK-NEXT: qkit.yield %[[DX]], %[[DS]], %[[DT]]
// CHECK: qkit.kernel(%[[OUTER]]#0)
// CHECK: return %{{.*}}, %[[OUTER]]#2
func.func @side_results(%x: tensor<4xf32>, %s: tensor<1xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0:3 = qkit.binarize_activations_grad %x, %s, %x, %x
      : (tensor<4xf32>, tensor<1xf32>, tensor<4xf32>, tensor<4xf32>)
      -> (tensor<4xf32>, tensor<1xf32>, tensor<4xf32>)
  %1 = qkit.relu %0#0 : tensor<4xf32>
  return %1, %0#2 : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @picture_is_rounded_after_its_transpose
// CHECK-NEXT: qkit.kernel
// CHECK-NEXT: ^bb0
// CHECK-NEXT: %[[PIXELS:.*]] = qkit.transpose {{.*}} -> tensor<1x2x5x3xf32>
// CHECK-NEXT: qkit.quantize %[[PIXELS]]
// CHECK-NEXT: qkit.yield
func.func @picture_is_rounded_after_its_transpose(%x: tensor<1x3x2x5xf32>)
    -> tensor<1x2x5x3x!quant.uniform<u8:f32, 0.5>> {
  %0 = qkit.quantize %x : tensor<1x3x2x5xf32> to tensor<1x3x2x5x!quant.uniform<u8:f32, 0.5>>
  %1 = qkit.transpose %0 {permutation = array<i64: 0, 2, 3, 1>}
      : (tensor<1x3x2x5x!quant.uniform<u8:f32, 0.5>>) -> tensor<1x2x5x3x!quant.uniform<u8:f32, 0.5>>
  return %1 : tensor<1x2x5x3x!quant.uniform<u8:f32, 0.5>>
}
