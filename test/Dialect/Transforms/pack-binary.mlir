// RUN: qkit-opt %s --qkit-pack-binary | FileCheck %s

!s = tensor<f32>
!x = tensor<1x2xf32>
!w = tensor<2x2xf32>
!b = tensor<2xf32>
!image = tensor<1x4x4x2xf32>

// The gains are the level, 3, times each column's magnitude.
// CHECK-LABEL: @signs
// CHECK-DAG: %[[W:.*]] = qkit.constant dense<{{.}}[true, false], [true, true]]>
// CHECK-DAG: %[[GAINS:.*]] = qkit.constant dense<[6.000000e+00, 1.500000e+00]>
// CHECK-DAG: %[[BIAS:.*]] = qkit.constant dense<[7.000000e+00, 8.000000e+00]>
// CHECK-DAG: %[[BITS:.*]] = qkit.pack_bits
// CHECK-DAG: %[[SUMS:.*]] = qkit.binary_matmul %[[BITS]], %[[W]] {{.*}}<plus_minus_one>
// CHECK-DAG: %[[SCALED:.*]] = qkit.mul %[[SUMS]], %[[GAINS]]
// CHECK: qkit.add %[[SCALED]], %[[BIAS]]
func.func @signs(%x: !x, %t: !s) -> !x {
  %above = qkit.constant dense<3.0> : !s
  %below = qkit.constant dense<-3.0> : !s
  %w = qkit.constant dense<[[2.0, 0.5], [-2.0, 0.5]]> : !w
  %b = qkit.constant dense<[7.0, 8.0]> : !b
  %0 = qkit.step %x, %t, %above, %below : (!x, !s, !s, !s) -> !x
  %1 = qkit.matmul %0, %w, %b : (!x, !w, !b) -> !x
  return %1 : !x
}

// CHECK-LABEL: @ones_through_a_pool_and_a_move
// CHECK: qkit.binary_conv {{.*}} {levels = #qkit.levels<zero_one>, pads = array<i64: 1, 1, 0, 0>,
// CHECK-SAME: strides = array<i64: 2, 2>}
func.func @ones_through_a_pool_and_a_move(%x: !image) -> tensor<1x2x2x2xf32> {
  %zero = qkit.constant dense<0.0> : !s
  %scale = qkit.constant dense<3.0> : !s
  %w = qkit.constant dense<-2.0> : tensor<2x2x2x2xf32>
  %b = qkit.constant dense<0.0> : !b
  %0 = qkit.step %x, %zero, %scale, %zero : (!image, !s, !s, !s) -> !image
  %1 = qkit.max_pool %0 {kernel = array<i64: 2, 2>, pads = array<i64: 0, 0, 1, 1>}
      : (!image) -> !image
  %2 = qkit.transpose %1 {permutation = array<i64: 0, 2, 1, 3>} : (!image) -> !image
  %3 = qkit.conv %2, %w, %b {pads = array<i64: 1, 1, 0, 0>, strides = array<i64: 2, 2>}
      : (!image, tensor<2x2x2x2xf32>, !b) -> tensor<1x2x2x2xf32>
  return %3 : tensor<1x2x2x2xf32>
}

// The levels 1 and 2 will not do, but they become -0.5 and 0.5.
// CHECK-LABEL: @levels_follow_pointwise_ops
// CHECK: qkit.matmul {{.*}}its input's two values are neither -s and s nor 0 and s
// CHECK: qkit.binary_matmul {{.*}}<plus_minus_one>
func.func @levels_follow_pointwise_ops(%x: !x) -> (!x, !x) {
  %one = qkit.constant dense<1.0> : !s
  %two = qkit.constant dense<2.0> : !s
  %shift = qkit.constant dense<-1.5> : !s
  %w = qkit.constant dense<1.0> : !w
  %b = qkit.constant dense<0.0> : !b
  %0 = qkit.step %x, %one, %two, %one : (!x, !s, !s, !s) -> !x
  %1 = qkit.matmul %0, %w, %b : (!x, !w, !b) -> !x
  %2 = qkit.add %0, %shift : (!x, !s) -> !x
  %3 = qkit.matmul %2, %w, %b : (!x, !w, !b) -> !x
  return %1, %3 : !x, !x
}

// CHECK-LABEL: @inputs_not_proved
// CHECK-NOT: qkit.binary
func.func @inputs_not_proved(%x: !x, %unknown: !s) -> (!x, !x, !x, !x, !x) {
  %zero = qkit.constant dense<0.0> : !s
  %one = qkit.constant dense<1.0> : !s
  %gains = qkit.constant dense<[1.0, 2.0]> : !b
  %w = qkit.constant dense<1.0> : !w
  %b = qkit.constant dense<0.0> : !b
  %0 = qkit.matmul %x, %w, %b : (!x, !w, !b) -> !x
  %any_level = qkit.step %x, %zero, %unknown, %zero : (!x, !s, !s, !s) -> !x
  %1 = qkit.matmul %any_level, %w, %b : (!x, !w, !b) -> !x
  %level_by_channel = qkit.step %x, %zero, %gains, %zero : (!x, !s, !b, !s) -> !x
  %2 = qkit.matmul %level_by_channel, %w, %b : (!x, !w, !b) -> !x
  %bits = qkit.step %x, %zero, %one, %zero : (!x, !s, !s, !s) -> !x
  %gain_by_channel = qkit.mul %bits, %gains : (!x, !b) -> !x
  %3 = qkit.matmul %gain_by_channel, %w, %b : (!x, !w, !b) -> !x
  %residual = qkit.add %bits, %x : (!x, !x) -> !x
  %4 = qkit.matmul %residual, %w, %b : (!x, !w, !b) -> !x
  return %0, %1, %2, %3, %4 : !x, !x, !x, !x, !x
}

// CHECK-LABEL: @weights_not_proved
// CHECK-COUNT-3: qkit.matmul {{.*}}a filter's weights are not constants of one magnitude
func.func @weights_not_proved(%x: !x, %unknown: !w) -> (!x, !x, !x) {
  %zero = qkit.constant dense<0.0> : !s
  %one = qkit.constant dense<1.0> : !s
  %b = qkit.constant dense<0.0> : !b
  %bits = qkit.step %x, %zero, %one, %zero : (!x, !s, !s, !s) -> !x
  %0 = qkit.matmul %bits, %unknown, %b : (!x, !w, !b) -> !x
  %magnitude_by_input = qkit.constant dense<[[1.0, -1.0], [2.0, 2.0]]> : !w
  %1 = qkit.matmul %bits, %magnitude_by_input, %b : (!x, !w, !b) -> !x
  %ternary = qkit.constant dense<[[1.0, -1.0], [0.0, 1.0]]> : !w
  %2 = qkit.matmul %bits, %ternary, %b : (!x, !w, !b) -> !x
  return %0, %1, %2 : !x, !x, !x
}

// CHECK-LABEL: @other_convolutions_stay
// CHECK-DAG: qkit.conv {{.*}}it has groups
// CHECK-DAG: qkit.conv {{.*}}it is not NHWC
func.func @other_convolutions_stay(%x: tensor<1x2x2x2xf32>)
    -> (tensor<1x2x2x2xf32>, tensor<1x2x2x2xf32>) {
  %zero = qkit.constant dense<0.0> : !s
  %one = qkit.constant dense<1.0> : !s
  %b = qkit.constant dense<0.0> : !b
  %bits = qkit.step %x, %zero, %one, %zero
      : (tensor<1x2x2x2xf32>, !s, !s, !s) -> tensor<1x2x2x2xf32>
  %w0 = qkit.constant dense<1.0> : tensor<2x1x1x1xf32>
  %0 = qkit.conv %bits, %w0, %b {groups = 2}
      : (tensor<1x2x2x2xf32>, tensor<2x1x1x1xf32>, !b) -> tensor<1x2x2x2xf32>
  %w1 = qkit.constant dense<1.0> : tensor<2x2x1x1xf32>
  %1 = qkit.conv %bits, %w1, %b {layout = #qkit.layout<nchw>}
      : (tensor<1x2x2x2xf32>, tensor<2x2x1x1xf32>, !b) -> tensor<1x2x2x2xf32>
  return %0, %1 : tensor<1x2x2x2xf32>, tensor<1x2x2x2xf32>
}
