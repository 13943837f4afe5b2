// DEFINE: %{kernels} = qkit-opt %s --qkit-to-kernels
// RUN: %{kernels}='target=generic shapes=5x4x6x7' | FileCheck %s
// RUN: %{kernels}='target=generic shapes=5x1x6x7' | FileCheck %s --check-prefix=SIGNAL
// RUN: %{kernels}='target=generic shapes=5x1x6x7 fix-lengths' | FileCheck %s --check-prefix=FIXED
// RUN: not qkit-opt %s --qkit-to-llvm=target=generic 2>&1 | FileCheck %s --check-prefix=MISSING

// CHECK: @model(%arg0: tensor<?x4x6x7xf32>) {{.*}} qkit.target = "generic"
// SIGNAL: @model(%arg0: tensor<?x1x?x7xf32>)
// FIXED: @model(%arg0: tensor<?x1x6x7xf32>)
// MISSING: error: needs a shape for input 0, which is [?, ?, ?, 7]
func.func @model(%x: tensor<?x?x?x7xf32>) -> tensor<?x?x?x7xf32> {
  %0 = qkit.max_pool %x {kernel = array<i64: 1, 2>} : (tensor<?x?x?x7xf32>) -> tensor<?x?x?x7xf32>
  return %0 : tensor<?x?x?x7xf32>
}
