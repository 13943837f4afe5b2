// DEFINE: %{shapes} = qkit-opt %s --qkit-specialize-shapes=shapes
// RUN: %{shapes}=5x3,5x3 | FileCheck %s --check-prefix=AGREE
// RUN: %{shapes}=5x3,1x3 | FileCheck %s --check-prefix=BROADCAST
// RUN: not %{shapes}=5x3 2>&1 | FileCheck %s --check-prefix=COUNT
// RUN: not %{shapes}=5x4,5x3 2>&1 | FileCheck %s --check-prefix=SIZE
// RUN: not %{shapes}=5x3,wide 2>&1 | FileCheck %s --check-prefix=SYNTAX
// RUN: not %{shapes}=5x3,5x2 2>&1 | FileCheck %s --check-prefix=INFER
// RUN: qkit-opt %s --qkit-specialize-shapes | FileCheck %s --check-prefix=AGREE

// AGREE: (%arg0: tensor<?x3xf32>, %arg1: tensor<?x3xf32>) -> tensor<?x3xf32>
// BROADCAST: (%arg0: tensor<?x3xf32>, %arg1: tensor<1x3xf32>) -> tensor<?x3xf32>
// COUNT: error: expects 2 shapes, but got 1
// SIZE: error: input 0 expects shape [?, 3], but got '5x4'
// SYNTAX: error: input 1 expects shape [?, ?], but got 'wide'
// INFER: error: 'qkit.add' op expects shapes that broadcast
func.func @model(%x: tensor<?x3xf32>, %y: tensor<?x?xf32>) -> tensor<?x3xf32> {
  %0 = qkit.add %x, %y : (tensor<?x3xf32>, tensor<?x?xf32>) -> tensor<?x3xf32>
  return %0 : tensor<?x3xf32>
}
