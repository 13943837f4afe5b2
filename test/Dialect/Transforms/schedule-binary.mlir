// DEFINE: %{schedule} = qkit-opt %s --qkit-fuse --qkit-schedule=target
// RUN: %{schedule}=generic | FileCheck %s -DWORDS=byte_counts -DBYTES=byte_counts
// RUN: %{schedule}=avx2 | FileCheck %s -DWORDS=nibbles -DBYTES=nibbles
// RUN: %{schedule}=avx512-vnni | FileCheck %s -DWORDS=word_counts -DBYTES=nibbles
// RUN: %{schedule}=neon-dot | FileCheck %s -DWORDS=byte_counts -DBYTES=byte_counts

#ones = #qkit.levels<zero_one>
!bits = tensor<1x4x4x13xi1>

// A run is a row of the window, and a pixel takes two bytes.
func.func @model(%x: tensor<1x4x4x13xf32>, %t: tensor<f32>)
    -> (tensor<1x4x3x1xi32>, tensor<1x4x2x1xi32>) {
  %bits = qkit.pack_bits %x, %t : (tensor<1x4x4x13xf32>, tensor<f32>) -> !bits
  // CHECK: #qkit.schedule<[[WORDS]],
  %w0 = qkit.constant dense<true> : tensor<1x1x2x13xi1>
  %0 = qkit.binary_conv %bits, %w0 {levels = #ones}
      : (!bits, tensor<1x1x2x13xi1>) -> tensor<1x4x3x1xi32>
  // CHECK: #qkit.schedule<[[BYTES]],
  %w1 = qkit.constant dense<true> : tensor<1x1x3x13xi1>
  %1 = qkit.binary_conv %bits, %w1 {levels = #ones}
      : (!bits, tensor<1x1x3x13xi1>) -> tensor<1x4x2x1xi32>
  return %0, %1 : tensor<1x4x3x1xi32>, tensor<1x4x2x1xi32>
}
