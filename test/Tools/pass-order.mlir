// RUN: not qkit-opt %s --qkit-prepare 2>&1 | FileCheck %s --check-prefix=TOSA
// RUN: not qkit-opt %s --convert-tosa-to-qkit --qkit-to-int8 2>&1 | FileCheck %s --check-prefix=RANGES
// RUN: not qkit-opt %s --convert-tosa-to-qkit --qkit-fuse --convert-qkit-to-linalg 2>&1 \
// RUN:   | FileCheck %s --check-prefix=FUSED

// TOSA: error: {{.*}}; run convert-tosa-to-qkit first
// RANGES: error: no tensor has a range; run qkit-attach-statistics and qkit-clip-ranges first
// FUSED: error: {{.*}}convert the model before qkit-fuse
func.func @main(%x: tensor<1x2x2xf32>) -> tensor<1x2x2xf32> {
  %w = "tosa.const"() {values = dense<0.5> : tensor<1x2x2xf32>} : () -> tensor<1x2x2xf32>
  %zero = "tosa.const"() {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
  %y = tosa.matmul %x, %w, %zero, %zero
      : (tensor<1x2x2xf32>, tensor<1x2x2xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x2x2xf32>
  return %y : tensor<1x2x2xf32>
}
