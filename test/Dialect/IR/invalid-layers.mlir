// RUN: qkit-opt %s --split-input-file --verify-diagnostics

func.func @conv_c1_dynamic_weights(%x: tensor<1x2x2x2xf32>, %w: tensor<?x1x1x2xf32>,
    %b: tensor<2xf32>) {
  // expected-error @below {{expects weights of a static shape, but got [?, 1, 1, 2]}}
  %0 = qkit.conv %x, %w, %b
      : (tensor<1x2x2x2xf32>, tensor<?x1x1x2xf32>, tensor<2xf32>) -> tensor<1x2x2x2xf32>
  return
}

// -----

func.func @conv_c1_short_bias(%x: tensor<1x2x2x2xf32>, %w: tensor<2x1x1x2xf32>, %b: tensor<1xf32>) {
  // expected-error @below {{expects a bias for each of 2 output channels, but got [1]}}
  %0 = qkit.conv %x, %w, %b
      : (tensor<1x2x2x2xf32>, tensor<2x1x1x2xf32>, tensor<1xf32>) -> tensor<1x2x2x2xf32>
  return
}

// -----

!u8 = !quant.uniform<u8:f32, 0.5:10>
!s8 = !quant.uniform<i8:f32, 0.25>

func.func @conv_c2_float_bias(%x: tensor<1x2x2x2x!u8>, %w: tensor<2x1x1x2x!s8>, %b: tensor<2xf32>) {
  // expected-error @below {{expects all floats, or a quantized input and weights with an integer bias}}
  %0 = qkit.conv %x, %w, %b
      : (tensor<1x2x2x2x!u8>, tensor<2x1x1x2x!s8>, tensor<2xf32>) -> tensor<1x2x2x2x!u8>
  return
}

// -----

!u8 = !quant.uniform<u8:f32, 0.5:10>

func.func @conv_c2_floats_to_codes(%x: tensor<1x2x2x2xf32>, %w: tensor<2x1x1x2xf32>,
    %b: tensor<2xf32>) {
  // expected-error @below {{expects all floats}}
  %0 = qkit.conv %x, %w, %b
      : (tensor<1x2x2x2xf32>, tensor<2x1x1x2xf32>, tensor<2xf32>) -> tensor<1x2x2x2x!u8>
  return
}

// -----

!u8 = !quant.uniform<u8:f32, 0.5:10>
!w = !quant.uniform<i8:f32:3, {0.5, 1.0}>

func.func @conv_c3_scales_on_input_channels(%x: tensor<1x2x2x2x!u8>, %w: tensor<2x1x1x2x!w>,
    %b: tensor<2xi32>) {
  // expected-error @below {{expects weights quantized along axis 0, but got axis 3}}
  %0 = qkit.conv %x, %w, %b
      : (tensor<1x2x2x2x!u8>, tensor<2x1x1x2x!w>, tensor<2xi32>) -> tensor<1x2x2x2x!u8>
  return
}

// -----

func.func @conv_c4_groups_do_not_divide(%x: tensor<1x2x2x2xf32>, %w: tensor<3x1x1x1xf32>,
    %b: tensor<3xf32>) {
  // expected-error @below {{expects its 2 groups to divide its 3 output channels}}
  %0 = qkit.conv %x, %w, %b {groups = 2}
      : (tensor<1x2x2x2xf32>, tensor<3x1x1x1xf32>, tensor<3xf32>) -> tensor<1x2x2x3xf32>
  return
}

// -----

func.func @conv_c4_wrong_input_channels(%x: tensor<1x2x2x2xf32>, %w: tensor<2x1x1x2xf32>,
    %b: tensor<2xf32>) {
  // expected-error @below {{expects 4 input channels, but got 2}}
  %0 = qkit.conv %x, %w, %b {groups = 2}
      : (tensor<1x2x2x2xf32>, tensor<2x1x1x2xf32>, tensor<2xf32>) -> tensor<1x2x2x2xf32>
  return
}

// -----

func.func @conv_c5_dilated_window_too_large(%x: tensor<1x2x2x2xf32>, %w: tensor<2x2x1x2xf32>,
    %b: tensor<2xf32>) {
  // expected-error @below {{expects the window to fit, but it spans 3 of a padded size of 2}}
  %0 = qkit.conv %x, %w, %b {dilations = array<i64: 2, 1>}
      : (tensor<1x2x2x2xf32>, tensor<2x2x1x2xf32>, tensor<2xf32>) -> tensor<1x2x2x2xf32>
  return
}

// -----

func.func @conv_c6_both_paddings(%x: tensor<1x2x2x2xf32>, %w: tensor<2x1x1x2xf32>,
    %b: tensor<2xf32>) {
  // expected-error @below {{expects either auto_pad or pads, but got both}}
  %0 = qkit.conv %x, %w, %b {auto_pad = #qkit.auto_pad<same_upper>, pads = array<i64: 1, 0, 0, 0>}
      : (tensor<1x2x2x2xf32>, tensor<2x1x1x2xf32>, tensor<2xf32>) -> tensor<1x2x2x2xf32>
  return
}

// -----

!u8 = !quant.uniform<u8:f32, 0.5:10>

func.func @conv_c7_float_input(%x: tensor<1x2x2x2xf32>, %w: tensor<2x1x1x2xf32>, %b: tensor<2xf32>,
    %r: tensor<1x2x2x2x!u8>) {
  // expected-error @below {{expects a quantized input, since it has a residual}}
  %0 = qkit.conv %x, %w, %b, %r
      : (tensor<1x2x2x2xf32>, tensor<2x1x1x2xf32>, tensor<2xf32>, tensor<1x2x2x2x!u8>)
      -> tensor<1x2x2x2xf32>
  return
}

// -----

!u8 = !quant.uniform<u8:f32, 0.5:10>
!s8 = !quant.uniform<i8:f32, 0.25>

func.func @conv_c7_broadcast_residual(%x: tensor<1x2x2x2x!u8>, %w: tensor<2x1x1x2x!s8>,
    %b: tensor<2xi32>, %r: tensor<1x1x1x2x!u8>) {
  // expected-error @below {{expects a residual of shape [1, 2, 2, 2], but got [1, 1, 1, 2]}}
  %0 = qkit.conv %x, %w, %b, %r
      : (tensor<1x2x2x2x!u8>, tensor<2x1x1x2x!s8>, tensor<2xi32>, tensor<1x1x1x2x!u8>)
      -> tensor<1x2x2x2x!u8>
  return
}

// -----

func.func @conv_zero_stride(%x: tensor<1x2x2x2xf32>, %w: tensor<2x1x1x2xf32>, %b: tensor<2xf32>) {
  // expected-error @below {{whose values are in [1, 2^20]}}
  %0 = qkit.conv %x, %w, %b {strides = array<i64: 0, 1>}
      : (tensor<1x2x2x2xf32>, tensor<2x1x1x2xf32>, tensor<2xf32>) -> tensor<1x2x2x2xf32>
  return
}

// -----

func.func @conv_negative_pad(%x: tensor<1x2x2x2xf32>, %w: tensor<2x1x1x2xf32>, %b: tensor<2xf32>) {
  // expected-error @below {{whose values are in [0, 2^20]}}
  %0 = qkit.conv %x, %w, %b {pads = array<i64: 0, 0, 0, -1>}
      : (tensor<1x2x2x2xf32>, tensor<2x1x1x2xf32>, tensor<2xf32>) -> tensor<1x2x2x2xf32>
  return
}

// -----

func.func @conv_no_groups(%x: tensor<1x2x2x2xf32>, %w: tensor<2x1x1x2xf32>, %b: tensor<2xf32>) {
  // expected-error @below {{attribute 'groups' failed to satisfy constraint}}
  %0 = qkit.conv %x, %w, %b {groups = 0}
      : (tensor<1x2x2x2xf32>, tensor<2x1x1x2xf32>, tensor<2xf32>) -> tensor<1x2x2x2xf32>
  return
}

// -----

func.func @matmul_c1_bias_for_rows(%x: tensor<1x4xf32>, %w: tensor<4x2xf32>, %b: tensor<4xf32>) {
  // expected-error @below {{expects a bias for each of 2 output channels, but got [4]}}
  %0 = qkit.matmul %x, %w, %b : (tensor<1x4xf32>, tensor<4x2xf32>, tensor<4xf32>) -> tensor<1x2xf32>
  return
}

// -----

!u8 = !quant.uniform<u8:f32, 0.5:10>

func.func @matmul_c2_float_weights(%x: tensor<1x2x!u8>, %w: tensor<2x2xf32>, %b: tensor<2xi32>) {
  // expected-error @below {{expects all floats}}
  %0 = qkit.matmul %x, %w, %b : (tensor<1x2x!u8>, tensor<2x2xf32>, tensor<2xi32>) -> tensor<1x2x!u8>
  return
}

// -----

!u8 = !quant.uniform<u8:f32, 0.5:10>
!w = !quant.uniform<i8:f32:0, {0.5, 1.0}>

func.func @matmul_c3_scales_on_rows(%x: tensor<1x2x!u8>, %w: tensor<2x2x!w>, %b: tensor<2xi32>) {
  // expected-error @below {{expects weights quantized along axis 1, but got axis 0}}
  %0 = qkit.matmul %x, %w, %b : (tensor<1x2x!u8>, tensor<2x2x!w>, tensor<2xi32>) -> tensor<1x2x!u8>
  return
}

// -----

func.func @matmul_c4_vector(%x: tensor<2xf32>, %w: tensor<2x2xf32>, %b: tensor<2xf32>) {
  // expected-error @below {{expects an input of shape [..., M, 2], but got [2]}}
  %0 = qkit.matmul %x, %w, %b : (tensor<2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @matmul_c4_short_rows(%x: tensor<1x2xf32>, %w: tensor<4x2xf32>, %b: tensor<2xf32>) {
  // expected-error @below {{expects an input of shape [..., M, 4], but got [1, 2]}}
  %0 = qkit.matmul %x, %w, %b : (tensor<1x2xf32>, tensor<4x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  return
}

// -----

func.func @max_pool_c1_empty_window(%x: tensor<1x4x4x1xf32>) {
  // expected-error @below {{expects pads smaller than the kernel's 2, but got 2}}
  %0 = qkit.max_pool %x {kernel = array<i64: 2, 2>, pads = array<i64: 0, 2, 0, 0>}
      : (tensor<1x4x4x1xf32>) -> tensor<1x4x4x1xf32>
  return
}

// -----

func.func @max_pool_c1_pads_without_kernel(%x: tensor<1x4x4x1xf32>) {
  // expected-error @below {{expects a kernel, since it has padding}}
  %0 = qkit.max_pool %x {pads = array<i64: 1, 1, 1, 1>}
      : (tensor<1x4x4x1xf32>) -> tensor<1x4x4x1xf32>
  return
}

// -----

func.func @max_pool_c2_huge_window(%x: tensor<1x1x8388609x1xf32>) {
  // expected-error @below {{expects from 1 to 2^30 elements in a window, and 2^23 along a side, but got [1, 8388609]}}
  %0 = qkit.max_pool %x : (tensor<1x1x8388609x1xf32>) -> tensor<1x1x1x1xf32>
  return
}

// -----

!u8 = !quant.uniform<u8:f32, 1.0>

func.func @avg_pool_c4_many_bytes(%x: tensor<1x4096x2049x1x!u8>) {
  // expected-error @below {{expects at most 2^23 codes of 8 bits in a window, but got 8392704}}
  %0 = qkit.avg_pool %x : (tensor<1x4096x2049x1x!u8>) -> tensor<1x1x1x1x!u8>
  return
}

// -----

func.func @max_pool_window_too_large(%x: tensor<1x4x4x1xf32>) {
  // expected-error @below {{expects the window to fit, but it spans 5 of a padded size of 4}}
  %0 = qkit.max_pool %x {kernel = array<i64: 5, 1>} : (tensor<1x4x4x1xf32>) -> tensor<1x4x4x1xf32>
  return
}

// -----

!u8 = !quant.uniform<u8:f32, 0.5:10>

func.func @avg_pool_c3_floats_to_codes(%x: tensor<1x4x4x1xf32>) {
  // expected-error @below {{expects a float result for a float input}}
  %0 = qkit.avg_pool %x : (tensor<1x4x4x1xf32>) -> tensor<1x1x1x1x!u8>
  return
}

// -----

func.func @softmax_c1_no_such_axis(%x: tensor<2x4xf32>) {
  // expected-error @below {{expects an axis of [2, 4], but got 2}}
  %0 = qkit.softmax %x {axis = 2} : (tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

!u8 = !quant.uniform<u8:f32, 0.5:10>

func.func @softmax_c2_floats_to_codes(%x: tensor<4xf32>) {
  // expected-error @below {{expects a float result for a float input}}
  %0 = qkit.softmax %x {axis = 0} : (tensor<4xf32>) -> tensor<4x!u8>
  return
}

// -----

func.func @batch_norm_c1_short_parameter(%x: tensor<2x4xf32>, %p: tensor<4xf32>,
    %short: tensor<2xf32>) {
  // expected-error @below {{expects a value for each index of axis 1 of [2, 4], but got [2]}}
  %0 = qkit.batch_norm %x, %p, %p, %p, %short {epsilon = 0.0 : f32}
      : (tensor<2x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<2xf32>)
      -> tensor<2x4xf32>
  return
}

// -----

func.func @batch_norm_c1_vector(%x: tensor<4xf32>) {
  // expected-error @below {{expects a value for each index of axis 1 of [4]}}
  %0 = qkit.batch_norm %x, %x, %x, %x, %x {epsilon = 0.0 : f32}
      : (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

!i16 = !quant.uniform<i16:f32, 1.0>

func.func @avg_pool_c4_too_many_codes(%most: tensor<1x1x32768x1x!i16>, %x: tensor<1x1x32769x1x!i16>) {
  %0 = qkit.avg_pool %most : (tensor<1x1x32768x1x!i16>) -> tensor<1x1x1x1xf32>
  // expected-error @below {{expects at most 2^15 codes of 16 bits in a window, but got 32769}}
  %1 = qkit.avg_pool %x : (tensor<1x1x32769x1x!i16>) -> tensor<1x1x1x1xf32>
  return
}

// -----

func.func @batch_matmul_c1_vectors(%a: tensor<3xf32>, %b: tensor<3xf32>) {
  // expected-error @below {{expects shapes [..., M, K] and [..., K, N] of one rank}}
  %0 = qkit.batch_matmul %a, %b : (tensor<3xf32>, tensor<3xf32>) -> tensor<f32>
  return
}

// -----

func.func @batch_matmul_c1_unlike_ranks(%a: tensor<2x2x3xf32>, %b: tensor<3x5xf32>) {
  // expected-error @below {{expects shapes [..., M, K] and [..., K, N] of one rank}}
  %0 = qkit.batch_matmul %a, %b : (tensor<2x2x3xf32>, tensor<3x5xf32>) -> tensor<2x2x5xf32>
  return
}

// -----

func.func @batch_matmul_c1_unlike_depths(%a: tensor<2x3xf32>, %b: tensor<4x5xf32>) {
  // expected-error @below {{expects shapes [..., M, K] and [..., K, N] of one rank, but got [2, 3] and [4, 5]}}
  %0 = qkit.batch_matmul %a, %b : (tensor<2x3xf32>, tensor<4x5xf32>) -> tensor<2x5xf32>
  return
}

// -----

func.func @batch_matmul_c1_unlike_batches(%a: tensor<2x1x3xf32>, %b: tensor<4x3x1xf32>) {
  // expected-error @below {{expects shapes [..., M, K] and [..., K, N] of one rank}}
  %0 = qkit.batch_matmul %a, %b : (tensor<2x1x3xf32>, tensor<4x3x1xf32>) -> tensor<4x1x1xf32>
  return
}

// -----

func.func @batch_matmul_c1_too_deep(%a: tensor<1x16777217xf32>, %b: tensor<?x1xf32>) {
  // expected-error @below {{expects at most 2^24 products in a sum, but got 16777217}}
  %0 = qkit.batch_matmul %a, %b : (tensor<1x16777217xf32>, tensor<?x1xf32>) -> tensor<1x1xf32>
  return
}

// -----

!u8 = !quant.uniform<u8:f32, 0.5:10>

func.func @batch_matmul_c2_floats_to_codes(%a: tensor<2x2xf32>, %b: tensor<2x2xf32>) {
  // expected-error @below {{expects all floats, or 8-bit or symmetric 16-bit codes times 8-bit codes}}
  %0 = qkit.batch_matmul %a, %b : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2x!u8>
  return
}

// -----

!u8 = !quant.uniform<u8:f32, 0.5:10>

func.func @batch_matmul_c2_floats_by_codes(%a: tensor<2x2xf32>, %b: tensor<2x2x!u8>) {
  // expected-error @below {{expects all floats, or 8-bit or symmetric 16-bit codes times 8-bit codes}}
  %0 = qkit.batch_matmul %a, %b : (tensor<2x2xf32>, tensor<2x2x!u8>) -> tensor<2x2xf32>
  return
}

// -----

!u8 = !quant.uniform<u8:f32, 0.5:10>
!i16 = !quant.uniform<i16:f32, 0.5>

func.func @batch_matmul_c2_words_on_the_right(%a: tensor<2x2x!u8>, %b: tensor<2x2x!i16>) {
  // expected-error @below {{expects all floats, or 8-bit or symmetric 16-bit codes times 8-bit codes}}
  %0 = qkit.batch_matmul %a, %b : (tensor<2x2x!u8>, tensor<2x2x!i16>) -> tensor<2x2xf32>
  return
}

// -----

!u8 = !quant.uniform<u8:f32, 0.5:10>
!i16 = !quant.uniform<i16:f32, 0.5:1>

func.func @batch_matmul_c2_words_with_a_zero_point(%a: tensor<2x2x!i16>, %b: tensor<2x2x!u8>) {
  // expected-error @below {{expects all floats, or 8-bit or symmetric 16-bit codes times 8-bit codes}}
  %0 = qkit.batch_matmul %a, %b : (tensor<2x2x!i16>, tensor<2x2x!u8>) -> tensor<2x2xf32>
  return
}

// -----

!x = tensor<1x1x1x1x!quant.uniform<u8:f32, 0.5:10>>

func.func @conv_c7_residual_of_plain_sums(%x: !x, %b: tensor<1xi32>) {
  // expected-error @below {{expects no residual, since it gives plain sums}}
  %0 = qkit.conv %x, %x, %b, %x : (!x, !x, tensor<1xi32>, !x) -> tensor<1x1x1x1xi32>
  return
}
