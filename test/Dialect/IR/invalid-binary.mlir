// RUN: qkit-opt %s --split-input-file --verify-diagnostics

func.func @step_levels_do_not_broadcast(%x: tensor<4xf32>, %y: tensor<3xf32>) {
  // expected-error @below {{expects shapes that broadcast, but got [4] and [3]}}
  %0 = qkit.step %x, %x, %x, %y
      : (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<3xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @binarize_weights_c1_axis_past_the_rank(%w: tensor<2x3xf32>) {
  // expected-error @below {{expects an axis of [2, 3], but got 2}}
  %0 = qkit.binarize_weights %w {axis = 2, scaling = #qkit.scaling<xnor>}
      : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @binarize_weights_c1_negative_axis(%w: tensor<2x3xf32>) {
  // expected-error @below {{expects an axis of [2, 3], but got -1}}
  %0 = qkit.binarize_weights %w {axis = -1, scaling = #qkit.scaling<xnor>}
      : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @binarize_activations_c1_many_scales(
    %x: tensor<2x3xf32>, %s: tensor<3xf32>, %t: tensor<1x3xf32>) {
  // expected-error @below {{expects one scale for an input of shape [2, 3], but got [3]}}
  %0 = qkit.binarize_activations %x, %s, %t
      : (tensor<2x3xf32>, tensor<3xf32>, tensor<1x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @binarize_activations_c1_scale_of_higher_rank(
    %x: tensor<3xf32>, %s: tensor<1x1xf32>, %t: tensor<3xf32>) {
  // expected-error @below {{expects one scale for an input of shape [3], but got [1, 1]}}
  %0 = qkit.binarize_activations %x, %s, %t
      : (tensor<3xf32>, tensor<1x1xf32>, tensor<3xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @binarize_activations_c2_lower_rank(
    %x: tensor<2x3xf32>, %s: tensor<1xf32>, %t: tensor<3xf32>) {
  // expected-error @below {{expects thresholds along one axis of [2, 3], but got [3]}}
  %0 = qkit.binarize_activations %x, %s, %t
      : (tensor<2x3xf32>, tensor<1xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @binarize_activations_c2_two_axes(
    %x: tensor<2x3xf32>, %s: tensor<1xf32>, %t: tensor<2x3xf32>) {
  // expected-error @below {{expects thresholds along one axis of [2, 3], but got [2, 3]}}
  %0 = qkit.binarize_activations %x, %s, %t
      : (tensor<2x3xf32>, tensor<1xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @binarize_activations_c2_wrong_count(
    %x: tensor<2x3xf32>, %s: tensor<1xf32>, %t: tensor<1x2xf32>) {
  // expected-error @below {{expects thresholds along one axis of [2, 3], but got [1, 2]}}
  %0 = qkit.binarize_activations %x, %s, %t
      : (tensor<2x3xf32>, tensor<1xf32>, tensor<1x2xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @binarize_activations_mixed_precision(
    %x: tensor<3xf32>, %s: tensor<1xf64>, %t: tensor<3xf32>) {
  // expected-error @below {{have same element type}}
  %0 = qkit.binarize_activations %x, %s, %t
      : (tensor<3xf32>, tensor<1xf64>, tensor<3xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @binarize_activations_grad_c2_wrong_count(
    %x: tensor<2x3xf32>, %s: tensor<1xf32>, %t: tensor<1x2xf32>, %g: tensor<2x3xf32>) {
  // expected-error @below {{expects thresholds along one axis of [2, 3], but got [1, 2]}}
  %0:3 = qkit.binarize_activations_grad %x, %s, %t, %g
      : (tensor<2x3xf32>, tensor<1xf32>, tensor<1x2xf32>, tensor<2x3xf32>)
      -> (tensor<2x3xf32>, tensor<1xf32>, tensor<1x2xf32>)
  return
}

// -----

func.func @binarize_activations_grad_c3_gradient_broadcasts(
    %x: tensor<2x3xf32>, %s: tensor<1xf32>, %t: tensor<1x3xf32>, %g: tensor<1x3xf32>) {
  // expected-error @below {{expects a gradient of shape [2, 3], but got [1, 3]}}
  %0:3 = qkit.binarize_activations_grad %x, %s, %t, %g
      : (tensor<2x3xf32>, tensor<1xf32>, tensor<1x3xf32>, tensor<1x3xf32>)
      -> (tensor<2x3xf32>, tensor<1xf32>, tensor<1x3xf32>)
  return
}

// -----

func.func @pack_bits_c1_scalar(%x: tensor<f32>) {
  // expected-error @below {{expects an axis to pack}}
  %0 = qkit.pack_bits %x, %x : (tensor<f32>, tensor<f32>) -> tensor<i1>
  return
}

// -----

func.func @binary_conv_c1_dynamic_weights(%x: tensor<1x3x3x2xi1>, %w: tensor<?x1x1x2xi1>) {
  // expected-error @below {{expects weights of a static shape}}
  %0 = qkit.binary_conv %x, %w {levels = #qkit.levels<zero_one>}
      : (tensor<1x3x3x2xi1>, tensor<?x1x1x2xi1>) -> tensor<1x3x3x?xi32>
  return
}

// -----

func.func @binary_conv_c2_wrong_channels(%x: tensor<1x3x3x2xi1>, %w: tensor<4x1x1x3xi1>) {
  // expected-error @below {{expects an input of shape [..., M, 3], but got [1, 3, 3, 2]}}
  %0 = qkit.binary_conv %x, %w {levels = #qkit.levels<zero_one>}
      : (tensor<1x3x3x2xi1>, tensor<4x1x1x3xi1>) -> tensor<1x3x3x4xi32>
  return
}

// -----

func.func @binary_conv_c5_window_too_large(%x: tensor<1x2x3x2xi1>, %w: tensor<4x3x3x2xi1>) {
  // expected-error @below {{expects the window to fit, but it spans 3 of a padded size of 2}}
  %0 = qkit.binary_conv %x, %w {levels = #qkit.levels<zero_one>}
      : (tensor<1x2x3x2xi1>, tensor<4x3x3x2xi1>) -> tensor<1x1x1x4xi32>
  return
}

// -----

func.func @binary_conv_c6_both_paddings(%x: tensor<1x1x1x2xi1>) {
  // expected-error @below {{expects either auto_pad or pads, but got both}}
  %0 = qkit.binary_conv %x, %x {auto_pad = #qkit.auto_pad<same_upper>,
                                levels = #qkit.levels<zero_one>, pads = array<i64: 1, 0, 0, 0>}
      : (tensor<1x1x1x2xi1>, tensor<1x1x1x2xi1>) -> tensor<1x1x1x1xi32>
  return
}

// -----

func.func @binary_matmul_c1_too_deep(%x: tensor<1x16777217xi1>) {
  // expected-error @below {{at most 2^24 for each output channel, but got [1, 16777217]}}
  %0 = qkit.binary_matmul %x, %x {levels = #qkit.levels<zero_one>}
      : (tensor<1x16777217xi1>, tensor<1x16777217xi1>) -> tensor<1x1xi32>
  return
}

// -----

func.func @binary_matmul_c2_vector(%x: tensor<3xi1>, %w: tensor<2x3xi1>) {
  // expected-error @below {{expects an input of shape [..., M, 3], but got [3]}}
  %0 = qkit.binary_matmul %x, %w {levels = #qkit.levels<zero_one>}
      : (tensor<3xi1>, tensor<2x3xi1>) -> tensor<2xi32>
  return
}

// -----

func.func @binary_matmul_c2_transposed_weights(%x: tensor<1x3xi1>, %w: tensor<3x2xi1>) {
  // expected-error @below {{expects an input of shape [..., M, 2], but got [1, 3]}}
  %0 = qkit.binary_matmul %x, %w {levels = #qkit.levels<zero_one>}
      : (tensor<1x3xi1>, tensor<3x2xi1>) -> tensor<1x2xi32>
  return
}
