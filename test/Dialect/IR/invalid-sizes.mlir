// RUN: qkit-opt %s --split-input-file --verify-diagnostics

func.func @dim_c1_no_such_axis(%x: tensor<2x4xf32>) {
  // expected-error @below {{expects an axis of [2, 4], but got 2}}
  %0 = qkit.dim %x, 2 : tensor<2x4xf32>
  return
}

// -----

func.func @size_c1_no_value() {
  // expected-error @below {{expects a value}}
  %0 = qkit.size add []
  return
}

// -----

func.func @iota_c1_negative() {
  // expected-error @below {{expects a size that is not negative, but got -3}}
  %0 = qkit.iota -3 : tensor<3xi64>
  return
}

// -----

func.func @broadcast_c1_other_size(%x: tensor<2x4xf32>) {
  // expected-error @below {{cannot broadcast [2, 4] to [3, 1]}}
  %0 = qkit.broadcast %x to [3, 1] : (tensor<2x4xf32>) -> tensor<3x4xf32>
  return
}

// -----

func.func @pad_c2_edge_of_nothing(%x: tensor<2x0xf32>) {
  // expected-error @below {{cannot repeat an empty axis}}
  %0 = qkit.pad %x by [1, 0] {axis = 1, border = #qkit.border<edge>}
      : (tensor<2x0xf32>) -> tensor<2x1xf32>
  return
}

// -----

func.func @reduce_c4_index_of_nothing(%x: tensor<2x0xf32>) {
  // expected-error @below {{cannot find an index in an empty axis}}
  %0 = qkit.reduce %x {axis = 1, combiner = #qkit.combiner<argmax>}
      : (tensor<2x0xf32>) -> tensor<2x1xi64>
  return
}

// -----

func.func @missing_index_operand(%x: tensor<2x4xf32>) {
  // expected-error @below {{expects 1 index operands, but got 0}}
  %0 = qkit.iota -9223372036854775808 : tensor<?xi64>
  return
}
