// DEFINE: %{run} = qkit-run %s --input 1x9=-2,-0,0,1e-45,3,inf,-inf,nan,1 --input 2x3=1,2,3,4,5,6
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}
// RUN: %{run} --target=avx512-vnni --portable --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=neon-dot --portable --check | FileCheck %s --match-full-lines

func.func @model(%x: tensor<?x9xf32>, %sums: tensor<2x3xi32>)
    -> (tensor<?x9xi1>, tensor<2x3xi1>, tensor<2x3xi1>) {
  // CHECK: output0: uint8[1, 9] = 0 0 0 1 1 1 0 0 1
  %zero = qkit.constant dense<0.0> : tensor<f32>
  %0 = qkit.pack_bits %x, %zero : (tensor<?x9xf32>, tensor<f32>) -> tensor<?x9xi1>
  // CHECK: output1: uint8[2, 3] = 1 0 0  1 1 0
  %columns = qkit.constant dense<[-2147483648, 2, 2147483647]> : tensor<3xi32>
  %1 = qkit.pack_bits %sums, %columns : (tensor<2x3xi32>, tensor<3xi32>) -> tensor<2x3xi1>
  // CHECK: output2: uint8[2, 3] = 0 1 1  0 0 1
  %rows = qkit.constant dense<[[1], [5]]> : tensor<2x1xi32>
  %2 = qkit.pack_bits %sums, %rows : (tensor<2x3xi32>, tensor<2x1xi32>) -> tensor<2x3xi1>
  return %0, %1, %2 : tensor<?x9xi1>, tensor<2x3xi1>, tensor<2x3xi1>
}
