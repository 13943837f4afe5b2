// RUN: qkit-opt %s --qkit-quantize --split-input-file --verify-diagnostics

// expected-error @below {{tensor 'image' has no range; some calibration sample must give it values}}
func.func @no_range(%x: tensor<1x1xf32> {qkit.name = "image"}, %other: tensor<1xf32> {qkit.range = #qkit.range<0.0, 1.0>}) -> tensor<1x1xf32> {
  %w = qkit.constant dense<1.0> : tensor<1x1xf32>
  %b = qkit.constant dense<0.0> : tensor<1xf32>
  %0 = qkit.matmul %x, %w, %b : (tensor<1x1xf32>, tensor<1x1xf32>, tensor<1xf32>) -> tensor<1x1xf32>
  return %0 : tensor<1x1xf32>
}

// -----

func.func @nan_weight(%x: tensor<1x1xf32> {qkit.range = #qkit.range<0.0, 1.0>}) -> tensor<1x1xf32> {
  %w = qkit.constant dense<0x7FC00000> : tensor<1x1xf32>
  %b = qkit.constant dense<0.0> : tensor<1xf32>
  // expected-error @below {{cannot be quantized: a weight or bias is not finite}}
  %0 = qkit.matmul %x, %w, %b : (tensor<1x1xf32>, tensor<1x1xf32>, tensor<1xf32>) -> tensor<1x1xf32>
  return %0 : tensor<1x1xf32>
}

// -----

func.func @infinite_bias(%x: tensor<1x1xf32> {qkit.range = #qkit.range<0.0, 1.0>})
    -> tensor<1x1xf32> {
  %w = qkit.constant dense<1.0> : tensor<1x1xf32>
  %b = qkit.constant dense<0x7F800000> : tensor<1xf32>
  // expected-error @below {{cannot be quantized: a weight or bias is not finite}}
  %0 = qkit.matmul %x, %w, %b : (tensor<1x1xf32>, tensor<1x1xf32>, tensor<1xf32>) -> tensor<1x1xf32>
  return %0 : tensor<1x1xf32>
}
