// RUN: qkit-opt %s --split-input-file --verify-diagnostics

func.func @rowwise_quantize_unknown_bits(%x: tensor<9x4xf32>) {
  // expected-error @below {{attribute 'bits' failed to satisfy constraint}}
  %0 = qkit.rowwise_quantize %x {bits = 3} : (tensor<9x4xf32>) -> tensor<9x6xui8>
  return
}

// -----

func.func @rowwise_quantize_no_room_for_scale(%x: tensor<9x5xf32>) {
  // expected-error @below {{expects result shape [9, 7], but got [9, 3]}}
  %0 = qkit.rowwise_quantize %x {bits = 4} : (tensor<9x5xf32>) -> tensor<9x3xui8>
  return
}

// -----

func.func @rowwise_dequantize_c1_dynamic_rows(%rows: tensor<9x?xui8>) {
  // expected-error @below {{expects fused rows of a static size}}
  %0 = qkit.rowwise_dequantize %rows {bits = 8} : (tensor<9x?xui8>) -> tensor<9x?xf32>
  return
}

// -----

func.func @rowwise_dequantize_c1_no_codes(%rows: tensor<9x8xui8>) {
  // expected-error @below {{8-bit rows need more than 8 bytes, but have 8}}
  %0 = qkit.rowwise_dequantize %rows {bits = 8} : (tensor<9x8xui8>) -> tensor<9x1xf32>
  return
}

// -----

func.func @rowwise_dequantize_c2_too_wide(%rows: tensor<9x6xui8>) {
  // expected-error @below {{2-bit rows of 6 bytes hold 5 to 8 codes, not 9}}
  %0 = qkit.rowwise_dequantize %rows {bits = 2, width = 9} : (tensor<9x6xui8>) -> tensor<9x9xf32>
  return
}

// -----

func.func @rowwise_dequantize_c2_too_narrow(%rows: tensor<9x6xui8>) {
  // expected-error @below {{2-bit rows of 6 bytes hold 5 to 8 codes, not 4}}
  %0 = qkit.rowwise_dequantize %rows {bits = 2, width = 4} : (tensor<9x6xui8>) -> tensor<9x4xf32>
  return
}

// -----

func.func @sparse_lengths_reduce_c1_fused_without_bits(%t: tensor<9x12xui8>, %i: tensor<3xi32>) {
  // expected-error @below {{expects bits for a table of ui8}}
  %0 = qkit.sparse_lengths_reduce %t, %i, %i
      : (tensor<9x12xui8>, tensor<3xi32>, tensor<3xi32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @sparse_lengths_reduce_c1_floats_with_bits(%t: tensor<9x4xf32>, %i: tensor<3xi32>) {
  // expected-error @below {{neither bits nor a width for one of floats}}
  %0 = qkit.sparse_lengths_reduce %t, %i, %i {bits = 8}
      : (tensor<9x4xf32>, tensor<3xi32>, tensor<3xi32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @sparse_lengths_reduce_c1_floats_with_width(%t: tensor<9x4xf32>, %i: tensor<3xi32>) {
  // expected-error @below {{neither bits nor a width for one of floats}}
  %0 = qkit.sparse_lengths_reduce %t, %i, %i {width = 4}
      : (tensor<9x4xf32>, tensor<3xi32>, tensor<3xi32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @sparse_lengths_reduce_c1_no_codes(%t: tensor<9x4xui8>, %i: tensor<3xi32>) {
  // expected-error @below {{4-bit rows need more than 4 bytes, but have 4}}
  %0 = qkit.sparse_lengths_reduce %t, %i, %i {bits = 4}
      : (tensor<9x4xui8>, tensor<3xi32>, tensor<3xi32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @sparse_lengths_reduce_c2_few_weights(
    %t: tensor<9x4xf32>, %i: tensor<3xi32>, %w: tensor<2xf32>) {
  // expected-error @below {{there are 2 weights for 3 indices}}
  %0 = qkit.sparse_lengths_reduce %t, %i, %i, %w
      : (tensor<9x4xf32>, tensor<3xi32>, tensor<3xi32>, tensor<2xf32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @sparse_lengths_reduce_c3_weighted_mean(
    %t: tensor<9x4xf32>, %i: tensor<3xi32>, %w: tensor<3xf32>) {
  // expected-error @below {{expects no weights for a mean}}
  %0 = qkit.sparse_lengths_reduce %t, %i, %i, %w {pooling = #qkit.pooling<mean>}
      : (tensor<9x4xf32>, tensor<3xi32>, tensor<3xi32>, tensor<3xf32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @sparse_lengths_reduce_c4_no_boundary(
    %t: tensor<9x4xf32>, %i: tensor<3xi32>, %s: tensor<0xi32>) {
  // expected-error @below {{expects at least one boundary}}
  %0 = qkit.sparse_lengths_reduce %t, %i, %s {split = #qkit.split<boundaries>}
      : (tensor<9x4xf32>, tensor<3xi32>, tensor<0xi32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @gather_reduce_c1_fused_without_bits(%t: tensor<9x12xui8>, %i: tensor<3xi32>) {
  // expected-error @below {{expects bits for a table of ui8}}
  %0 = qkit.gather_reduce %t, %i : (tensor<9x12xui8>, tensor<3xi32>) -> tensor<4xf32>
  return
}

// -----

func.func @gather_reduce_c2_broadcast_weights(
    %t: tensor<9x4xf32>, %i: tensor<2x3xi32>, %w: tensor<3xf32>) {
  // expected-error @below {{expects weights of shape [2, 3], but got [3]}}
  %0 = qkit.gather_reduce %t, %i, %w
      : (tensor<9x4xf32>, tensor<2x3xi32>, tensor<3xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @gather_reduce_c3_weighted_mean(
    %t: tensor<9x4xf32>, %i: tensor<3xi32>, %w: tensor<3xf32>) {
  // expected-error @below {{expects no weights for a mean}}
  %0 = qkit.gather_reduce %t, %i, %w {pooling = #qkit.pooling<mean>}
      : (tensor<9x4xf32>, tensor<3xi32>, tensor<3xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @gather_reduce_c4_scalar_index(%t: tensor<9x4xf32>, %i: tensor<i32>) {
  // expected-error @below {{expects indices with an axis for the bag}}
  %0 = qkit.gather_reduce %t, %i : (tensor<9x4xf32>, tensor<i32>) -> tensor<4xf32>
  return
}
