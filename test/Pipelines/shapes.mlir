// RUN: qkit-opt %s '--qkit-to-kernels=target=generic shapes=5x7' | FileCheck %s
// RUN: not qkit-opt %s --qkit-to-llvm=target=generic 2>&1 | FileCheck %s --check-prefix=MISSING

// CHECK: @model(%arg0: tensor<?x7xf32>) {{.*}} qkit.target = "generic"
// MISSING: error: needs a shape for input 0, which is [?, ?]
func.func @model(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %0 = qkit.relu %x : tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}
