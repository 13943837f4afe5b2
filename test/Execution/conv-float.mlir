// DEFINE: %{run} = qkit-run %s --input 1x3x3x1=1,2,3,4,5,6,7,8,9 --input 1x1x1x4=1,2,3,4 \
// DEFINE:   --input 1x2x1x2=16777216,-16777216,1,1
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}

func.func @model(%x: tensor<1x3x3x1xf32>, %pixel: tensor<1x1x1x4xf32>, %nchw: tensor<1x2x1x2xf32>)
    -> (tensor<1x2x2x1xf32>, tensor<1x2x1x1xf32>, tensor<1x2x2x1xf32>, tensor<1x2x2x1xf32>,
        tensor<1x1x1x1xf32>, tensor<1x1x1x2xf32>, tensor<1x1x1x1xf32>) {
  %w = qkit.constant dense<[[[[1.0], [2.0]], [[3.0], [4.0]]]]> : tensor<1x2x2x1xf32>
  %b = qkit.constant dense<10.0> : tensor<1xf32>
  // CHECK: output0: float32[1, 2, 2, 1] = 47 57 77 87
  %0 = qkit.conv %x, %w, %b
      : (tensor<1x3x3x1xf32>, tensor<1x2x2x1xf32>, tensor<1xf32>) -> tensor<1x2x2x1xf32>
  // CHECK: output1: float32[1, 2, 1, 1] = 21 77
  %1 = qkit.conv %x, %w, %b {pads = array<i64: 1, 0, 0, 0>, strides = array<i64: 2, 2>}
      : (tensor<1x3x3x1xf32>, tensor<1x2x2x1xf32>, tensor<1xf32>) -> tensor<1x2x1x1xf32>
  // CHECK: output2: float32[1, 2, 2, 1] = 14 28 46 87
  %2 = qkit.conv %x, %w, %b {auto_pad = #qkit.auto_pad<same_lower>, strides = array<i64: 2, 2>}
      : (tensor<1x3x3x1xf32>, tensor<1x2x2x1xf32>, tensor<1xf32>) -> tensor<1x2x2x1xf32>
  // CHECK: output3: float32[1, 2, 2, 1] = 47 31 33 19
  %3 = qkit.conv %x, %w, %b {auto_pad = #qkit.auto_pad<same_upper>, strides = array<i64: 2, 2>}
      : (tensor<1x3x3x1xf32>, tensor<1x2x2x1xf32>, tensor<1xf32>) -> tensor<1x2x2x1xf32>
  // CHECK: output4: float32[1, 1, 1, 1] = 74
  %4 = qkit.conv %x, %w, %b {dilations = array<i64: 2, 2>}
      : (tensor<1x3x3x1xf32>, tensor<1x2x2x1xf32>, tensor<1xf32>) -> tensor<1x1x1x1xf32>

  // CHECK: output5: float32[1, 1, 1, 2] = 21 4300
  %digits = qkit.constant dense<[[[[1.0, 10.0]]], [[[100.0, 1000.0]]]]> : tensor<2x1x1x2xf32>
  %zeros = qkit.constant dense<0.0> : tensor<2xf32>
  %5 = qkit.conv %pixel, %digits, %zeros {groups = 2}
      : (tensor<1x1x1x4xf32>, tensor<2x1x1x2xf32>, tensor<2xf32>) -> tensor<1x1x1x2xf32>

  // Channels are innermost in any layout: 2^24 + 1 - 2^24 + 1 loses the first 1.
  // CHECK: output6: float32[1, 1, 1, 1] = 1
  %ones = qkit.constant dense<1.0> : tensor<1x2x1x2xf32>
  %zero = qkit.constant dense<0.0> : tensor<1xf32>
  %6 = qkit.conv %nchw, %ones, %zero {layout = #qkit.layout<nchw>}
      : (tensor<1x2x1x2xf32>, tensor<1x2x1x2xf32>, tensor<1xf32>) -> tensor<1x1x1x1xf32>
  return %0, %1, %2, %3, %4, %5, %6
      : tensor<1x2x2x1xf32>, tensor<1x2x1x1xf32>, tensor<1x2x2x1xf32>, tensor<1x2x2x1xf32>,
        tensor<1x1x1x1xf32>, tensor<1x1x1x2xf32>, tensor<1x1x1x1xf32>
}
