// RUN: qkit-opt %s --qkit-quantize-tables=bits=4 --split-input-file --verify-diagnostics

func.func @infinity(%indices: tensor<2xi32>) -> tensor<2xf32> {
  %table = qkit.constant dense<[[0.0, 1.0], [0.0, 0x7F800000]]> : tensor<2x2xf32>
  // expected-error @below {{row 1 holds inf in column 1}}
  %0 = qkit.gather_reduce %table, %indices : (tensor<2x2xf32>, tensor<2xi32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @beyond_f16(%indices: tensor<2xi32>) -> tensor<2xf32> {
  %table = qkit.constant dense<[[-70000.0, 1.0]]> : tensor<1x2xf32>
  // expected-error @below {{row 0 spans [-70000, 1], which overflows its scale or bias}}
  %0 = qkit.gather_reduce %table, %indices : (tensor<1x2xf32>, tensor<2xi32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
