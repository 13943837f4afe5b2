// As in Caffe2, relu overwrites its input, and its gradient needs only the output.
// DEFINE: %{run} = qkit-run %s --input 3=-1,0,2 --input 6=1,2,3,4,5,6 --input 3=0,10,255
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}
// RUN: qkit-opt %s --qkit-to-kernels=target=generic | FileCheck %s --check-prefix=PLAN

!u8 = !quant.uniform<u8:f32, 0.5:10>

func.func @model(%x: tensor<3xf32>, %dy: tensor<6xf32>, %codes: tensor<3x!u8>)
    -> (tensor<6xf32>, tensor<6xf32>, tensor<9x!u8>) {
  // PLAN: #qkit.buffer<workspace [[#FLOATS:]]>
  // PLAN: qkit.concat
  // PLAN: #qkit.buffer<workspace [[#FLOATS]]>
  // PLAN-NEXT: ^bb0
  // PLAN-NEXT: qkit.relu
  %twice = qkit.concat %x, %x {axis = 0} : (tensor<3xf32>, tensor<3xf32>) -> tensor<6xf32>
  %y = qkit.relu %twice : tensor<6xf32>
  // CHECK: output0: float32[6] = 0 0 3 0 0 6
  %0 = qkit.relu_grad %y, %dy : (tensor<6xf32>, tensor<6xf32>) -> tensor<6xf32>
  // CHECK: output1: float32[6] = 0 0 4 0 0 4
  %1 = qkit.add %y, %y : (tensor<6xf32>, tensor<6xf32>) -> tensor<6xf32>

  // PLAN: #qkit.buffer<workspace [[#CODES:]]>
  // PLAN: qkit.concat
  // PLAN: #qkit.buffer<workspace [[#CODES]]>
  // PLAN-NEXT: ^bb0
  // PLAN-NEXT: qkit.relu
  %more = qkit.concat %codes, %codes {axis = 0} : (tensor<3x!u8>, tensor<3x!u8>) -> tensor<6x!u8>
  %q = qkit.relu %more : tensor<6x!u8>
  // CHECK: output2: uint8[9] = 10 10 255 10 10 255 0 10 255
  %2 = qkit.concat %q, %codes {axis = 0} : (tensor<6x!u8>, tensor<3x!u8>) -> tensor<9x!u8>
  return %0, %1, %2 : tensor<6xf32>, tensor<6xf32>, tensor<9x!u8>
}
