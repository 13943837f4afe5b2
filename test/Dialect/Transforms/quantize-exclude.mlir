// A node, a tensor, a source operator, a qkit op and a glob each name the first layer.
// RUN: qkit-opt %s --qkit-quantize=exclude=stem | FileCheck %s
// RUN: qkit-opt %s '--qkit-quantize=exclude=features[0]' | FileCheck %s
// RUN: qkit-opt %s --qkit-quantize=exclude=Conv | FileCheck %s
// RUN: qkit-opt %s --qkit-quantize=exclude=conv | FileCheck %s
// RUN: qkit-opt %s '--qkit-quantize=exclude=st*' | FileCheck %s
// RUN: qkit-opt %s --qkit-quantize=exclude=stem,head | FileCheck %s --check-prefix=BOTH
// RUN: not qkit-opt %s --qkit-quantize=exclude=stem,tail 2>&1 | FileCheck %s --check-prefix=UNUSED

// What is not included is excluded.
// RUN: qkit-opt %s --qkit-quantize=include=head | FileCheck %s --check-prefix=HEAD
// RUN: qkit-opt %s '--qkit-quantize=include=* exclude=stem' | FileCheck %s
// RUN: not qkit-opt %s --qkit-quantize=include=tail 2>&1 | FileCheck %s --check-prefix=ABSENT

// CHECK: %[[FILTERS:.*]] = qkit.constant {{.*}} : tensor<2x1x1x2xf32>
// CHECK: %[[FLOATS:.*]] = qkit.conv %arg0, %[[FILTERS]], {{.*}} {qkit.reason = "excluded"}
// CHECK-NEXT: qkit.quantize %[[FLOATS]]
// BOTH: qkit.conv %arg0
// BOTH-NEXT: qkit.matmul
// UNUSED: error: cannot exclude 'tail': it matches no node, tensor or op type
// HEAD: %[[FLOATS:.*]] = qkit.conv %arg0, {{.*}} {qkit.reason = "not included"}
// HEAD-NEXT: qkit.quantize %[[FLOATS]]
// ABSENT: error: cannot include 'tail': it matches no node, tensor or op type
func.func @model(%x: tensor<1x1x1x2xf32> {qkit.range = #qkit.range<0.0, 1.0>})
    -> tensor<1x1x1x2xf32> {
  %filters = qkit.constant dense<1.0> : tensor<2x1x1x2xf32>
  %matrix = qkit.constant dense<1.0> : tensor<2x2xf32>
  %b = qkit.constant dense<0.0> : tensor<2xf32>
  %0 = qkit.conv %x, %filters, %b {qkit.range = #qkit.range<0.0, 2.0>}
      : (tensor<1x1x1x2xf32>, tensor<2x1x1x2xf32>, tensor<2xf32>)
      -> tensor<1x1x1x2xf32> loc("stem"("Conv"("features[0]")))
  %1 = qkit.matmul %0, %matrix, %b
      : (tensor<1x1x1x2xf32>, tensor<2x2xf32>, tensor<2xf32>)
      -> tensor<1x1x1x2xf32> loc("head"("Gemm"("logits")))
  return %1 : tensor<1x1x1x2xf32>
}
