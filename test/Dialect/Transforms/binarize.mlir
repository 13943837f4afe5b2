// RUN: qkit-opt %s --qkit-binarize | FileCheck %s --implicit-check-not=qkit.binarize

// CHECK: qkit.conv %arg0
// CHECK-DAG: %[[SCALE:.*]] = qkit.constant dense<6.000000e+00> : tensor<1xf32>
// CHECK-DAG: %[[HALVES:.*]] = qkit.constant dense<5.000000e-01> : tensor<1x1x1x2xf32>
// CHECK-DAG: %[[X:.*]] = qkit.binarize_activations %{{.*}}, %[[SCALE]], %[[HALVES]]
// CHECK-DAG: %[[W:.*]] = qkit.binarize_weights %{{.*}} {scaling = #qkit.scaling<xnor>}
// CHECK: qkit.conv %[[X]], %[[W]]
// Nothing was observed here, and a matrix has its output channels last.
// CHECK-DAG: %[[SCALE:.*]] = qkit.constant dense<1.000000e+00> : tensor<1xf32>
// CHECK-DAG: %[[X:.*]] = qkit.binarize_activations %{{.*}}, %[[SCALE]],
// CHECK-DAG: %[[W:.*]] = qkit.binarize_weights %{{.*}} {axis = 1 : i64,
// CHECK: %[[HIDDEN:.*]] = qkit.matmul %[[X]], %[[W]]
// CHECK-NEXT: qkit.matmul %[[HIDDEN]]

// DEFINE: %{says} = FileCheck %s --implicit-check-not=qkit.binarize_weights --check-prefix

// RUN: qkit-opt %s '--qkit-binarize=edges scaling=dorefa' | %{says} EDGES
// EDGES-COUNT-4: qkit.binarize_weights {{.*}}#qkit.scaling<dorefa>

// RUN: qkit-opt %s --qkit-binarize=include=stem | %{says} STEM
// STEM: qkit.binarize_weights
// STEM-COUNT-2: qkit.conv

// RUN: qkit-opt %s --qkit-binarize=exclude=Conv | %{says} DENSE
// DENSE-COUNT-2: qkit.conv
// DENSE: qkit.binarize_weights
// DENSE-COUNT-2: qkit.matmul

// RUN: not qkit-opt %s --qkit-binarize=exclude=tail 2>&1 | FileCheck %s --check-prefix=UNUSED
// UNUSED: error: cannot exclude 'tail': it matches no node, tensor or op type

!x = tensor<1x3x3x2xf32>

func.func @model(%x: !x) -> !x {
  %filters = qkit.constant dense<3.0> : tensor<2x1x1x2xf32>
  %matrix = qkit.constant dense<3.0> : tensor<2x2xf32>
  %b = qkit.constant dense<0.0> : tensor<2xf32>
  %0 = qkit.conv %x, %filters, %b {qkit.observed = #qkit.range<-9.0, 6.0>}
      : (!x, tensor<2x1x1x2xf32>, tensor<2xf32>) -> !x loc("stem"("Conv"("a")))
  %1 = qkit.conv %0, %filters, %b
      : (!x, tensor<2x1x1x2xf32>, tensor<2xf32>) -> !x loc("body"("Conv"("b")))
  %2 = qkit.matmul %1, %matrix, %b
      : (!x, tensor<2x2xf32>, tensor<2xf32>) -> !x loc("neck"("Gemm"("c")))
  %3 = qkit.matmul %2, %matrix, %b
      : (!x, tensor<2x2xf32>, tensor<2xf32>) -> !x loc("head"("Gemm"("d")))
  return %3 : !x
}
