// RUN: qkit-opt %s --qkit-fuse --qkit-schedule=target=avx2 \
// RUN:   | FileCheck %s --implicit-check-not=qkit.preferred

!u8 = !quant.uniform<u8:f32, 1.0>
!s8 = !quant.uniform<i8:f32, 1.0>
!x = tensor<1x1x48x64xf32>
#wide = #qkit.schedule<fma, pixels = 1, vectors = 4,
    task_lines = 1, task_tiles = 1, task_blocks = 1>
#narrow = #qkit.schedule<fma, pixels = 1, vectors = 1,
    task_lines = 1, task_tiles = 1, task_blocks = 1>
#widened = #qkit.schedule<widened, pixels = 4, vectors = 2,
    task_lines = 1, task_tiles = 1, task_blocks = 1>

// CHECK-LABEL: @model
func.func @model(%x: !x) -> !x attributes {
    qkit.preferred = {cheap = [#narrow, #wide], wrong = [#widened]}} {
  %w = qkit.constant dense<1.0> : tensor<64x64xf32>
  %b = qkit.constant dense<0.0> : tensor<64xf32>
  // CHECK: #qkit.schedule<fma, pixels = 6, vectors = 2,
  %0 = qkit.matmul %x, %w, %b : (!x, tensor<64x64xf32>, tensor<64xf32>) -> !x
      loc("free"("MatMul"("a")))
  // Only the packing is taken over. The tile's pixels suit this shape.
  // CHECK: #qkit.schedule<fma, pixels = 2, vectors = 4,
  %1 = qkit.matmul %0, %w, %b : (!x, tensor<64x64xf32>, tensor<64xf32>) -> !x
      loc("cheap"("MatMul"("b")))
  // CHECK: #qkit.schedule<fma, pixels = 6, vectors = 2,
  %2 = qkit.matmul %1, %w, %b : (!x, tensor<64x64xf32>, tensor<64xf32>) -> !x
      loc("wrong"("MatMul"("c")))
  return %2 : !x
}

// The model may lose a tenth, which is enough for the small layer alone.
// CHECK-LABEL: @much_slower
// CHECK: #qkit.schedule<{{pairs|short_sums}},
// CHECK: #qkit.schedule<widened,
func.func @much_slower(%x: tensor<1x1x48x64x!u8>) -> (tensor<1x1x48x1024xf32>, !x)
    attributes {qkit.preferred = {large = [#widened], small = [#widened]}} {
  %w = qkit.constant dense<1> : tensor<64x1024xi8> as tensor<64x1024x!s8>
  %b = qkit.constant dense<0> : tensor<1024xi32>
  %0 = qkit.matmul %x, %w, %b
      : (tensor<1x1x48x64x!u8>, tensor<64x1024x!s8>, tensor<1024xi32>) -> tensor<1x1x48x1024xf32>
      loc("large"("MatMul"("y")))
  %v = qkit.constant dense<1> : tensor<64x64xi8> as tensor<64x64x!s8>
  %c = qkit.constant dense<0> : tensor<64xi32>
  %1 = qkit.matmul %x, %v, %c : (tensor<1x1x48x64x!u8>, tensor<64x64x!s8>, tensor<64xi32>) -> !x
      loc("small"("MatMul"("z")))
  return %0, %1 : tensor<1x1x48x1024xf32>, !x
}
