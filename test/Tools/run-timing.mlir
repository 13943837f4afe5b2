// The fields are checked, and never a time.
// RUN: qkit-run %s --target=generic --threads=1 --bench --profile \
// RUN:   | FileCheck %s --implicit-check-not=output0

// CHECK: first run, with compiling: {{[0-9.]+}} s
// CHECK-NEXT: time on generic: median {{[0-9.]+}} ms, best {{[0-9.]+}} ms, {{[0-9]+}} runs
// CHECK-NEXT: memory: {{[0-9,]+}} bytes of weights, {{[0-9,]+}} of workspace
// CHECK-NEXT: ms share GMAC/s ceiling kernel schedule result node
// CHECK-NEXT: {{[0-9.]+ [0-9.]+% [0-9.]+ [0-9]+%}} matmul+relu fma 2x1 [?, 4] head
// CHECK-NEXT: {{[0-9.]+ [0-9.]+%}} softmax [?, 4] softmax_2
// CHECK-NEXT: {{[0-9.]+}} in all
// CHECK-NEXT: ceiling of the plain float loop, measured here: {{[0-9.]+}} GMAC/s
func.func @model(%x: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %w = qkit.constant dense<1.0> : tensor<4x4xf32>
  %b = qkit.constant dense<0.0> : tensor<4xf32>
  %0 = qkit.matmul %x, %w, %b {
      qkit.schedule = #qkit.schedule<fma, pixels = 2, vectors = 1,
                                     task_lines = 1, task_tiles = 1, task_blocks = 1>}
      : (tensor<?x4xf32>, tensor<4x4xf32>, tensor<4xf32>)
      -> tensor<?x4xf32> loc("head"("Gemm"("logits")))
  %1 = qkit.relu %0 : tensor<?x4xf32>
  %2 = qkit.softmax %1 {axis = 1} : (tensor<?x4xf32>) -> tensor<?x4xf32>
  return %2 : tensor<?x4xf32>
}
