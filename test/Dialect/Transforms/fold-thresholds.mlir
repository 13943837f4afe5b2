// RUN: qkit-opt %s --qkit-fold-thresholds | FileCheck %s

#signs = #qkit.levels<plus_minus_one>
!bits = tensor<2x4xi1>
!sums = tensor<2x2xf32>

// 2 * sum + 1 > 4 from a sum of 2 up. -sum + 1 > 4 from -4 down, where the inverted filter gives 4.
// CHECK-LABEL: @negative_gain_inverts_the_filter
// CHECK-DAG: %[[W:.*]] = {{.*}}[true, true, true, false], [false, false, true, true]
// CHECK-DAG: %[[LIMITS:.*]] = qkit.constant dense<[1, 3]> : tensor<2xi32>
// CHECK-DAG: %[[SUMS:.*]] = qkit.binary_matmul %arg0, %[[W]] {{.*}} -> tensor<2x2xi32>
// CHECK: %[[BITS:.*]] = qkit.pack_bits %[[SUMS]], %[[LIMITS]]
// CHECK-NEXT: return %[[BITS]]
func.func @negative_gain_inverts_the_filter(%x: !bits) -> tensor<2x2xi1> {
  %w = qkit.constant dense<[[true, true, true, false], [true, true, false, false]]> : !bits
  %gains = qkit.constant dense<[2.0, -1.0]> : tensor<2xf32>
  %one = qkit.constant dense<1.0> : tensor<f32>
  %four = qkit.constant dense<4.0> : tensor<f32>
  %0 = qkit.binary_matmul %x, %w {levels = #signs} : (!bits, !bits) -> !sums
  %1 = qkit.mul %0, %gains : (!sums, tensor<2xf32>) -> !sums
  %2 = qkit.add %1, %one : (!sums, tensor<f32>) -> !sums
  %3 = qkit.pack_bits %2, %four : (!sums, tensor<f32>) -> tensor<2x2xi1>
  return %3 : tensor<2x2xi1>
}

// Every sum of four bits exceeds -5, and none exceeds 4.
// CHECK-LABEL: @zero_gain_gives_a_constant_bit
// CHECK: %[[LIMITS:.*]] = qkit.constant dense<[-5, 4]> : tensor<2xi32>
// CHECK: qkit.pack_bits %{{.*}}, %[[LIMITS]]
func.func @zero_gain_gives_a_constant_bit(%x: !bits) -> tensor<2x2xi1> {
  %w = qkit.constant dense<true> : !bits
  %zero = qkit.constant dense<0.0> : tensor<f32>
  %limits = qkit.constant dense<[-1.0, 0.0]> : tensor<2xf32>
  %0 = qkit.binary_matmul %x, %w {levels = #signs} : (!bits, !bits) -> !sums
  %1 = qkit.mul %0, %zero : (!sums, tensor<f32>) -> !sums
  %2 = qkit.pack_bits %1, %limits : (!sums, tensor<2xf32>) -> tensor<2x2xi1>
  return %2 : tensor<2x2xi1>
}

// CHECK-LABEL: @what_stays_in_floats
// CHECK-NOT: i32
func.func @what_stays_in_floats(%x: !bits, %residual: !sums)
    -> (tensor<2x2xi1>, tensor<2x2xi1>, tensor<2x2xi1>, !sums) {
  %w = qkit.constant dense<true> : !bits
  %half = qkit.constant dense<0.5> : tensor<f32>

  %by_row = qkit.constant dense<[[1.0], [2.0]]> : tensor<2x1xf32>
  %0 = qkit.binary_matmul %x, %w {levels = #signs} : (!bits, !bits) -> !sums
  %1 = qkit.mul %0, %by_row : (!sums, tensor<2x1xf32>) -> !sums
  %2 = qkit.pack_bits %1, %half : (!sums, tensor<f32>) -> tensor<2x2xi1>

  %3 = qkit.binary_matmul %x, %w {levels = #signs} : (!bits, !bits) -> !sums
  %4 = qkit.add %3, %residual : (!sums, !sums) -> !sums
  %5 = qkit.pack_bits %4, %half : (!sums, tensor<f32>) -> tensor<2x2xi1>

  %6 = qkit.binary_matmul %x, %w {levels = #signs} : (!bits, !bits) -> !sums
  %shared = qkit.mul %6, %half : (!sums, tensor<f32>) -> !sums
  %7 = qkit.pack_bits %shared, %half : (!sums, tensor<f32>) -> tensor<2x2xi1>
  return %2, %5, %7, %shared : tensor<2x2xi1>, tensor<2x2xi1>, tensor<2x2xi1>, !sums
}
