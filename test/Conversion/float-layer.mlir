// DEFINE: %{check} = FileCheck %s --implicit-check-not=fastmath --implicit-check-not=arith.mulf
// RUN: qkit-opt %s --qkit-to-kernels=target=avx2 --convert-qkit-to-cpu | %{check} -DLANES=8
// RUN: qkit-opt %s --qkit-to-kernels=target=generic --convert-qkit-to-cpu | %{check} -DLANES=4

// CHECK-LABEL: func.func private @matmul_0(
// CHECK: iter_args(%[[SUM:arg[0-9]+]] = %{{[0-9]+}}) -> (vector<[[LANES]]xf32>)
// CHECK: math.fma %{{.*}}, %{{.*}}, %[[SUM]] : vector<[[LANES]]xf32>
func.func @model(%x: tensor<1x64xf32>) -> tensor<1x8xf32> {
  %w = qkit.constant dense<1.0> : tensor<64x8xf32>
  %b = qkit.constant dense<0.0> : tensor<8xf32>
  %0 = qkit.matmul %x, %w, %b {
      qkit.schedule = #qkit.schedule<fma, pixels = 1, vectors = 1,
                                     task_lines = 1, task_tiles = 1, task_blocks = 1>}
      : (tensor<1x64xf32>, tensor<64x8xf32>, tensor<8xf32>) -> tensor<1x8xf32>
  return %0 : tensor<1x8xf32>
}
