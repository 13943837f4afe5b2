// Every bit counts the same way, so that a counter of 8 or 16 bits would wrap.
// DEFINE: %{algorithm} = nibbles
// DEFINE: %{run} = qkit-run %t.mlir --input 1x70016=1 --input 1x3x3x8192=1
// DEFINE: %{test} = sed 's/ALGORITHM/%{algorithm}/' %s > %t.mlir \
// DEFINE:   && %{run} --target=generic | FileCheck %s --match-full-lines \
// DEFINE:   && %{run} --target=cpu | FileCheck %s --match-full-lines \
// DEFINE:   && %linalg %{run} \
// DEFINE:   && %{run} --target=cuda | FileCheck %s --match-full-lines
// RUN: %{test}
// REDEFINE: %{algorithm} = byte_counts
// RUN: %{test}
// REDEFINE: %{algorithm} = word_counts
// RUN: %{test}
// RUN: sed 's/ALGORITHM, pixels = 1, vectors = 1/bit_mma, pixels = 16, vectors = 4/' %s > %t.mlir
// RUN: %{run} --target=cuda | FileCheck %s --match-full-lines

#schedule = #qkit.schedule<ALGORITHM, pixels = 1, vectors = 1,
                           task_lines = 1, task_tiles = 1, task_blocks = 1>
#signs = #qkit.levels<plus_minus_one>
#ones = #qkit.levels<zero_one>
!row = tensor<1x70016xi1>
!image = tensor<1x3x3x8192xi1>

func.func @model(%x: tensor<1x70016xf32>, %y: tensor<1x3x3x8192xf32>)
    -> (tensor<1x1xi32>, tensor<1x1xi32>, tensor<1x1x1x1xi32>, tensor<1x1x1x1xi32>) {
  %zero = qkit.constant dense<0.0> : tensor<f32>
  %row = qkit.pack_bits %x, %zero : (tensor<1x70016xf32>, tensor<f32>) -> !row
  %image = qkit.pack_bits %y, %zero : (tensor<1x3x3x8192xf32>, tensor<f32>) -> !image
  // CHECK: output0: int32[1, 1] = -70016
  %w0 = qkit.constant dense<false> : !row
  %0 = qkit.binary_matmul %row, %w0 {levels = #signs, qkit.schedule = #schedule}
      : (!row, !row) -> tensor<1x1xi32>
  // CHECK: output1: int32[1, 1] = 70016
  %w1 = qkit.constant dense<true> : !row
  %1 = qkit.binary_matmul %row, %w1 {levels = #ones, qkit.schedule = #schedule}
      : (!row, !row) -> tensor<1x1xi32>
  // CHECK: output2: int32[1, 1, 1, 1] = 73728
  %w2 = qkit.constant dense<true> : !image
  %2 = qkit.binary_conv %image, %w2 {levels = #signs, qkit.schedule = #schedule}
      : (!image, !image) -> tensor<1x1x1x1xi32>
  // CHECK: output3: int32[1, 1, 1, 1] = -73728
  %w3 = qkit.constant dense<false> : !image
  %3 = qkit.binary_conv %image, %w3 {levels = #ones, qkit.schedule = #schedule}
      : (!image, !image) -> tensor<1x1x1x1xi32>
  return %0, %1, %2, %3
      : tensor<1x1xi32>, tensor<1x1xi32>, tensor<1x1x1x1xi32>, tensor<1x1x1x1xi32>
}
