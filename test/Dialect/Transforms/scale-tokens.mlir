// RUN: qkit-opt %s --qkit-scale-tokens | FileCheck %s

#levelling = #qkit.levelling<centres = [1.0, 3.0], gains = [2.0, -1.0], block = 2>

// The weights [254, 127] become [127, -127], then [0, 254], and then [0, 1].
// CHECK-LABEL: @the_layer_undoes_the_levelling
// CHECK-NOT: qkit.token_scales
// CHECK: %[[ROTATED:.*]] = qkit.hadamard
// CHECK: qkit.reduce %[[ROTATED]] {axis = 1 : i64, combiner = #qkit.combiner<max_abs>}
// CHECK: %[[PEAKS:.*]] = qkit.clip
// CHECK: %[[W:.*]] = qkit.constant dense<{{\[\[}}0.000000e+00], [1.000000e+00]]>
// CHECK: %[[SUMS:.*]] = qkit.matmul %{{.*}}, %[[W]]
// CHECK: qkit.mul %[[SUMS]], %[[PEAKS]]
// CHECK: qkit.constant dense<6.400000e+02>
func.func @the_layer_undoes_the_levelling(%x: tensor<?x2xf32> {qkit.token_scales = #levelling}) -> tensor<?x1xf32> {
  %w = qkit.constant dense<[[254.0], [127.0]]> : tensor<2x1xf32>
  %bias = qkit.constant dense<5.0> : tensor<1xf32>
  %y = qkit.matmul %x, %w, %bias : (tensor<?x2xf32>, tensor<2x1xf32>, tensor<1xf32>) -> tensor<?x1xf32>
  return %y : tensor<?x1xf32>
}
