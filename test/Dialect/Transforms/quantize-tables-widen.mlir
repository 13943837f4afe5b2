// RUN: qkit-opt %s --qkit-quantize-tables | FileCheck %s
// RUN: qkit-opt %s --qkit-quantize-tables=widen=false | FileCheck %s --check-prefix=ASKED

!table = tensor<3x4xf32>
!row = tensor<4xf32>

// A step is about 4, so three columns keep nothing.
// CHECK-LABEL: @wide_column
// CHECK-NOT: rowwise_dequantize
// CHECK: qkit.reason = "its columns differ too much in range for 8 bits"
// ASKED-LABEL: @wide_column
// ASKED: rowwise_dequantize
func.func @wide_column(%indices: tensor<2xi32>) -> !row {
  %table = qkit.constant dense<[[1000.0, 0.1, 0.5, 0.9], [900.0, 0.6, 0.9, 0.2],
                                [800.0, 0.8, 0.3, 0.4]]> : !table
  %0 = qkit.gather_reduce %table, %indices : (!table, tensor<2xi32>) -> !row
  return %0 : !row
}

// ASKED-LABEL: @promoted
// ASKED-NOT: rowwise_dequantize
func.func @promoted(%indices: tensor<2xi32>) -> !row {
  %table = qkit.constant dense<1.0> : !table
  %0 = qkit.gather_reduce %table, %indices {qkit.weight_bits = 32}
      : (!table, tensor<2xi32>) -> !row
  return %0 : !row
}
