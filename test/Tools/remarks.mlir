// RUN: qkit-opt %s --qkit-fuse '--remarks-filter-missed=qkit.*' -o /dev/null 2>&1 | FileCheck %s
// RUN: qkit-opt %s --qkit-quantize=exclude=matmul '--remarks-filter-missed=qkit.*' -o /dev/null 2>&1 \
// RUN:   | FileCheck %s --check-prefix=FLOAT

!x = tensor<1x4xf32>
!w = tensor<4x4xf32>
func.func @main(%x: !x, %many: tensor<3x4xf32>) -> (tensor<3x4xf32>, !x, !x) {
  %w = qkit.constant dense<0.5> : !w
  %b = qkit.constant dense<0.0> : tensor<4xf32>
  // CHECK: remarks.mlir:[[@LINE+2]]:{{.*}} NotFused {{.*}}qkit.add{{.*}}it broadcasts the layer's result
  // FLOAT: remarks.mlir:[[@LINE+1]]:{{.*}} NotQuantized {{.*}}excluded
  %0 = qkit.matmul %x, %w, %b : (!x, !w, tensor<4xf32>) -> !x
  %1 = qkit.add %0, %many : (!x, tensor<3x4xf32>) -> tensor<3x4xf32>
  // CHECK: remarks.mlir:[[@LINE+1]]:{{.*}} NotFused {{.*}}qkit.relu{{.*}}another op needs a tensor
  %2 = qkit.matmul %x, %w, %b : (!x, !w, tensor<4xf32>) -> !x
  %3 = qkit.relu %2 : !x
  return %1, %2, %3 : tensor<3x4xf32>, !x, !x
}
