// DEFINE: %{model} = %s
// DEFINE: %{run} = qkit-run %{model} \
// DEFINE:   --input 3x5=0,0.5,1.5,2.5,255,-2,508,0,1,3,3,3,3,3,3 \
// DEFINE:   --input 3x5=0,0.5,1.5,2.5,15,-2,28,0,1,3,3,3,3,3,3 \
// DEFINE:   --input 3x5=0,0.5,1.5,2.5,3,-2,4,0,1,3,3,3,3,3,3
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

// RUN: sed 's/^!float = f32/!float = f16/' %s > %t.mlir
// REDEFINE: %{model} = %t.mlir
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

!float = f32

// In each input, the first row has scale 1 and bias 0, and the second has 2 and -2. Both hold ties,
// which go to even. The third is constant.
func.func @model(%a: tensor<?x5x!float>, %b: tensor<?x5x!float>, %c: tensor<?x5x!float>)
    -> (tensor<?x13xui8>, tensor<?x7xui8>, tensor<?x6xui8>) {
  // CHECK: output0: uint8[3, 13] = 0 0 2 2 255 0 0 128 63 0 0 0 0  0 255 1 2 2 0 0 0 64 0 0 0 192  0 0 0 0 0 0 0 0 0 0 0 64 64
  %0 = qkit.rowwise_quantize %a {bits = 8} : (tensor<?x5x!float>) -> tensor<?x13xui8>
  // The codes are 0 0 2 2 15 and 0 15 1 2 2. The constant row now has scale 1.
  // CHECK: output1: uint8[3, 7] = 0 34 15 0 60 0 0  240 33 2 0 64 0 192  0 0 0 0 60 0 66
  %1 = qkit.rowwise_quantize %b {bits = 4} : (tensor<?x5x!float>) -> tensor<?x7xui8>
  // The codes are 0 0 2 2 3 and 0 3 1 2 2.
  // CHECK: output2: uint8[3, 6] = 160 3 0 60 0 0  156 2 0 64 0 192  0 0 0 60 0 66
  %2 = qkit.rowwise_quantize %c {bits = 2} : (tensor<?x5x!float>) -> tensor<?x6xui8>
  return %0, %1, %2 : tensor<?x13xui8>, tensor<?x7xui8>, tensor<?x6xui8>
}
