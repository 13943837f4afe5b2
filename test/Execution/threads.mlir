// Each kernel here is large enough to be several tasks.
// DEFINE: %{run} = qkit-run %s --input 3x45x47x9 --check
// RUN: %{run} --target=cpu --threads=1 | FileCheck %s
// RUN: %{run} --target=cpu --threads=2 | FileCheck %s
// RUN: %{run} --target=cpu --threads=7 | FileCheck %s
// RUN: %{run} --target=generic --threads=3 | FileCheck %s
// RUN: %{run} --target=cuda | FileCheck %s
// RUN: %linalg %{run}

!u8 = !quant.uniform<u8:f32, 0.0078125:128>
!w = !quant.uniform<i8:f32, 0.015625>

// CHECK: check: the same bytes as the reference
func.func @model(%x: tensor<?x45x47x9xf32>) -> tensor<?x18x45x47xf32> attributes {qkit.chunk = 2} {
  %w = qkit.constant dense<3> : tensor<9x3x3x9xi8> as tensor<9x3x3x9x!w>
  %b = qkit.constant dense<[0, 100, -200, 300, -400, 500, -600, 700, -800]> : tensor<9xi32>
  %0 = qkit.quantize %x : tensor<?x45x47x9xf32> to tensor<?x45x47x9x!u8>
  %1 = qkit.conv %0, %w, %b {pads = array<i64: 1, 1, 1, 1>}
      : (tensor<?x45x47x9x!u8>, tensor<9x3x3x9x!w>, tensor<9xi32>) -> tensor<?x45x47x9x!u8>
  %2 = qkit.conv %1, %w, %b, %0 {pads = array<i64: 1, 1, 1, 1>}
      : (tensor<?x45x47x9x!u8>, tensor<9x3x3x9x!w>, tensor<9xi32>, tensor<?x45x47x9x!u8>)
      -> tensor<?x45x47x9x!u8>
  %3 = qkit.max_pool %2 {kernel = array<i64: 2, 2>, pads = array<i64: 0, 0, 1, 1>}
      : (tensor<?x45x47x9x!u8>) -> tensor<?x45x47x9x!u8>
  %4 = qkit.concat %2, %3 {axis = 3}
      : (tensor<?x45x47x9x!u8>, tensor<?x45x47x9x!u8>) -> tensor<?x45x47x18x!u8>
  %5 = qkit.softmax %4 {axis = 3} : (tensor<?x45x47x18x!u8>) -> tensor<?x45x47x18xf32>
  %6 = qkit.transpose %5 {permutation = array<i64: 0, 3, 1, 2>}
      : (tensor<?x45x47x18xf32>) -> tensor<?x18x45x47xf32>
  return %6 : tensor<?x18x45x47xf32>
}
