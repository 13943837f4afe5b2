// RUN: qkit-opt %s --qkit-quantize-tables=bits=2 | FileCheck %s --check-prefix=WHOLE
// RUN: qkit-opt %s '--qkit-quantize-tables=bits=2 search' | FileCheck %s --check-prefix=SEARCH

// The values lie in pairs around 0, 4, 8 and 12, so the best levels have scale 4 and bias 0. The
// whole range has scale 4.5 and bias -0.75. The codes are 0 0 1 1 2 2 3 3 either way.
// WHOLE: dense<{{\[}}[80, 250, 128, 68, 0, 186]]>
// SEARCH: dense<{{\[}}[80, 250, 0, 68, 0, 0]]>
func.func @model(%indices: tensor<2xi32>) -> tensor<8xf32> {
  %table = qkit.constant dense<[[-0.75, 0.75, 3.25, 4.75, 7.25, 8.75, 11.25, 12.75]]>
      : tensor<1x8xf32>
  %0 = qkit.gather_reduce %table, %indices : (tensor<1x8xf32>, tensor<2xi32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}
