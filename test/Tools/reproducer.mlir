// RUN: not qkit-opt %s --qkit-prepare --convert-qkit-to-cpu --mlir-pass-pipeline-crash-reproducer=%t.mlir
// RUN: not qkit-opt %t.mlir --run-reproducer 2>&1 | FileCheck %s

// CHECK: error: {{.*}}run qkit-{{.*}} first
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = qkit.relu %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
