// RUN: qkit-opt %s --qkit-fold-batch-norm --mlir-print-debuginfo --mlir-print-local-scope \
// RUN:   | FileCheck %s

// The gains are [3, 15] / sqrt([3, 15] + 1) = [1.5, 3.75], and the new bias is
// (1 - [3, 15]) * gain + [3, 15].
// CHECK-LABEL: @conv
// CHECK-DAG: %[[W:.*]] = qkit.constant dense<{{.*}}3.000000e+00{{.*}}7.500000e+00{{.*}}2x1x1x1xf32>
// CHECK-DAG: %[[B:.*]] = qkit.constant dense<[0.000000e+00, -3.750000e+01]>
// CHECK: qkit.conv %arg0, %[[W]], %[[B]] {{.*}} loc("conv1"("Conv"("normal")))
// CHECK-NEXT: return
func.func @conv(%x: tensor<1x1x3x3xf32>) -> tensor<1x2x3x3xf32> {
  %w = qkit.constant dense<2.0> : tensor<2x1x1x1xf32>
  %b = qkit.constant dense<1.0> : tensor<2xf32>
  %p = qkit.constant dense<[3.0, 15.0]> : tensor<2xf32>
  %0 = qkit.conv %x, %w, %b {layout = #qkit.layout<nchw>}
      : (tensor<1x1x3x3xf32>, tensor<2x1x1x1xf32>, tensor<2xf32>)
      -> tensor<1x2x3x3xf32> loc("conv1"("Conv"("sums")))
  %1 = qkit.batch_norm %0, %p, %p, %p, %p {epsilon = 1.0 : f32}
      : (tensor<1x2x3x3xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>)
      -> tensor<1x2x3x3xf32> loc("bn1"("BatchNorm"("normal")))
  return %1 : tensor<1x2x3x3xf32>
}

// CHECK-LABEL: @matmul
// CHECK-DAG: %[[W:.*]] = {{.*}}[2.000000e+00, 6.000000e+00], [6.000000e+00, 1.200000e+01]
// CHECK-DAG: %[[B:.*]] = qkit.constant dense<[2.500000e+00, 3.500000e+00]>
// CHECK: qkit.matmul %arg0, %[[W]], %[[B]]
// CHECK-NEXT: return
func.func @matmul(%x: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %w = qkit.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %b = qkit.constant dense<1.0> : tensor<2xf32>
  %gains = qkit.constant dense<[2.0, 3.0]> : tensor<2xf32>
  %offset = qkit.constant dense<0.5> : tensor<f32>
  %0 = qkit.matmul %x, %w, %b : (tensor<?x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<?x2xf32>
  %1 = qkit.mul %gains, %0 : (tensor<2xf32>, tensor<?x2xf32>) -> tensor<?x2xf32>
  %2 = qkit.add %1, %offset : (tensor<?x2xf32>, tensor<f32>) -> tensor<?x2xf32>
  return %2 : tensor<?x2xf32>
}

// CHECK-LABEL: @gain_for_each_row_stays
// CHECK: qkit.mul
func.func @gain_for_each_row_stays(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %w = qkit.constant dense<1.0> : tensor<2x2xf32>
  %b = qkit.constant dense<1.0> : tensor<2xf32>
  %gains = qkit.constant dense<[[2.0], [3.0]]> : tensor<2x1xf32>
  %0 = qkit.matmul %x, %w, %b : (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<2x2xf32>
  %1 = qkit.mul %0, %gains : (tensor<2x2xf32>, tensor<2x1xf32>) -> tensor<2x2xf32>
  return %1 : tensor<2x2xf32>
}

// CHECK-LABEL: @shared_layer_stays
// CHECK: qkit.add
func.func @shared_layer_stays(%x: tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2x2xf32>) {
  %w = qkit.constant dense<1.0> : tensor<2x2xf32>
  %b = qkit.constant dense<1.0> : tensor<2xf32>
  %0 = qkit.matmul %x, %w, %b : (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<2x2xf32>
  %1 = qkit.add %0, %b : (tensor<2x2xf32>, tensor<2xf32>) -> tensor<2x2xf32>
  return %0, %1 : tensor<2x2xf32>, tensor<2x2xf32>
}

// CHECK-LABEL: @weights_from_an_input_stay
// CHECK: qkit.mul
func.func @weights_from_an_input_stay(%x: tensor<2x2xf32>, %w: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %b = qkit.constant dense<2.0> : tensor<2xf32>
  %0 = qkit.matmul %x, %w, %b : (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<2x2xf32>
  %1 = qkit.mul %0, %b : (tensor<2x2xf32>, tensor<2xf32>) -> tensor<2x2xf32>
  return %1 : tensor<2x2xf32>
}

// CHECK-LABEL: @division_between_layers
// CHECK: qkit.constant dense<2.000000e+00> : tensor<1x1xf32>
// CHECK-NOT: qkit.div
// CHECK: return
func.func @division_between_layers(%x: tensor<1x1xf32>) -> tensor<1x1xf32> {
  %w = qkit.constant dense<6.0> : tensor<1x1xf32>
  %c = qkit.constant dense<3.0> : tensor<1xf32>
  %0 = qkit.matmul %x, %w, %c : (tensor<1x1xf32>, tensor<1x1xf32>, tensor<1xf32>) -> tensor<1x1xf32>
  %1 = qkit.div %0, %c : (tensor<1x1xf32>, tensor<1xf32>) -> tensor<1x1xf32>
  %2 = qkit.relu %1 : tensor<1x1xf32>
  %3 = qkit.matmul %2, %w, %c : (tensor<1x1xf32>, tensor<1x1xf32>, tensor<1xf32>) -> tensor<1x1xf32>
  return %3 : tensor<1x1xf32>
}

// CHECK-LABEL: @division_for_a_result
// CHECK: qkit.div
func.func @division_for_a_result(%x: tensor<1x1xf32>) -> tensor<1x1xf32> {
  %w = qkit.constant dense<6.0> : tensor<1x1xf32>
  %c = qkit.constant dense<3.0> : tensor<1xf32>
  %0 = qkit.matmul %x, %w, %c : (tensor<1x1xf32>, tensor<1x1xf32>, tensor<1xf32>) -> tensor<1x1xf32>
  %1 = qkit.div %0, %c : (tensor<1x1xf32>, tensor<1xf32>) -> tensor<1x1xf32>
  return %1 : tensor<1x1xf32>
}

// A last bit may decide the comparison, which no later layer sums away.
// CHECK-LABEL: @division_before_a_comparison
// CHECK: qkit.div
func.func @division_before_a_comparison(%x: tensor<1x1xf32>) -> tensor<1x1xf32> {
  %w = qkit.constant dense<6.0> : tensor<1x1xf32>
  %c = qkit.constant dense<3.0> : tensor<1xf32>
  %0 = qkit.div %x, %c : (tensor<1x1xf32>, tensor<1xf32>) -> tensor<1x1xf32>
  %1 = qkit.compare %0, %w {predicate = #qkit.predicate<gt>}
      : (tensor<1x1xf32>, tensor<1x1xf32>) -> tensor<1x1xui1>
  %2 = qkit.select %1, %x, %w
      : (tensor<1x1xui1>, tensor<1x1xf32>, tensor<1x1xf32>) -> tensor<1x1xf32>
  %3 = qkit.matmul %2, %w, %c : (tensor<1x1xf32>, tensor<1x1xf32>, tensor<1xf32>) -> tensor<1x1xf32>
  return %3 : tensor<1x1xf32>
}

// CHECK-LABEL: @division_by_powers_of_two
// CHECK: %[[C:.*]] = qkit.constant dense<[1.250000e-01, -2.000000e+00]>
// CHECK-NEXT: qkit.mul %arg0, %[[C]]
func.func @division_by_powers_of_two(%x: tensor<2xf32>) -> tensor<2xf32> {
  %c = qkit.constant dense<[8.0, -0.5]> : tensor<2xf32>
  %0 = qkit.div %x, %c : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// Two phases of two channels each are spread over pixels, as in a transposed convolution.
// CHECK-LABEL: @through_the_moves_of_subpixels
// CHECK: %[[BIAS:.*]] = qkit.constant dense<[1.000000e+00, 1.000000e+00, 2.000000e+00, 2.000000e+00]>
// CHECK-NEXT: qkit.conv %arg0, %arg1, %[[BIAS]]
// CHECK-NOT: qkit.add
func.func @through_the_moves_of_subpixels(%x: tensor<1x1x?x3xf32>, %w: tensor<4x1x1x3xf32>)
    -> tensor<1x2x1x?xf32> {
  %zeros = qkit.constant dense<0.0> : tensor<4xf32>
  %offsets = qkit.constant dense<[[[1.0]], [[2.0]]]> : tensor<2x1x1xf32>
  %0 = qkit.conv %x, %w, %zeros
      : (tensor<1x1x?x3xf32>, tensor<4x1x1x3xf32>, tensor<4xf32>) -> tensor<1x1x?x4xf32>
  %1 = qkit.take %0 {axis = 3, indices = array<i64: 0, 2, 1, 3>} : (tensor<1x1x?x4xf32>) -> tensor<1x1x?x4xf32>
  %2 = qkit.reshape %1 {shape = array<i64: 1, 1, -1, 2>} : (tensor<1x1x?x4xf32>) -> tensor<1x1x?x2xf32>
  %3 = qkit.transpose %2 {permutation = array<i64: 0, 3, 1, 2>} : (tensor<1x1x?x2xf32>) -> tensor<1x2x1x?xf32>
  %4 = qkit.add %3, %offsets : (tensor<1x2x1x?xf32>, tensor<2x1x1xf32>) -> tensor<1x2x1x?xf32>
  return %4 : tensor<1x2x1x?xf32>
}
