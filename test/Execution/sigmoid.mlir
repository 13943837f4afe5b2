// DEFINE: %{run} = qkit-run %s --input 7=0,-0,200,-200,inf,-inf,nan --input 3=1,-1,-20
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

func.func @model(%corners: tensor<7xf32>, %x: tensor<3xf32>) -> (tensor<7xf32>, tensor<3xf32>) {
  // CHECK: output0: float32[7] = 0.5 0.5 1 0 1 0 nan
  %0 = qkit.sigmoid %corners : tensor<7xf32>
  // A small result keeps its digits.
  // CHECK: output1: float32[3] = 0.731058{{[0-9]*}} 0.268941{{[0-9]*}} 2.06115{{[0-9]*}}e-09
  %1 = qkit.sigmoid %x : tensor<3xf32>
  return %0, %1 : tensor<7xf32>, tensor<3xf32>
}
