// RUN: qkit-opt %s --split-input-file --verify-diagnostics

!u8 = !quant.uniform<u8:f32, 0.5:10>

func.func @constant_c1_wrong_storage() {
  // expected-error @below {{expects a dense value of type 'tensor<2xui8>', but got 'tensor<2xi8>'}}
  %0 = qkit.constant dense<1> : tensor<2xi8> as tensor<2x!u8>
  return
}

// -----

func.func @constant_c1_wrong_shape() {
  // expected-error @below {{expects a dense value of type 'tensor<3xf32>', but got 'tensor<2xf32>'}}
  %0 = qkit.constant dense<1.0> : tensor<2xf32> as tensor<3xf32>
  return
}

// -----

func.func @constant_c1_sparse() {
  // expected-error @below {{expects a dense value}}
  %0 = qkit.constant sparse<[[0]], [1.0]> : tensor<2xf32>
  return
}

// -----

func.func @constant_c2_huge_splat() {
  // expected-error @below {{expects a splat of at most 2^28 elements, but got 268435457}}
  %0 = qkit.constant dense<0.0> : tensor<268435457xf32>
  return
}

// -----

func.func @constant_c2_missing_blob() {
  // expected-error @below {{expects a blob of 8 bytes, but got 0}}
  %0 = qkit.constant dense_resource<missing> : tensor<2xf32>
  return
}

// -----

func.func @constant_c2_short_blob() {
  // expected-error @below {{expects a blob of 8 bytes, but got 4}}
  %0 = qkit.constant dense_resource<short> : tensor<2xf32>
  return
}

{-# dialect_resources: {builtin: {short: "0x040000000000803F"}} #-}

// -----

!q = !quant.uniform<i8<-127:127>:f32, 1.0>

func.func @constant_c3_code_outside_range() {
  // expected-error @below {{expects codes in [-127, 127], but got -128}}
  %0 = qkit.constant dense<[0, -128]> : tensor<2xi8> as tensor<2x!q>
  return
}

// -----

func.func @reshape_c1_two_inferred(%x: tensor<4xf32>) {
  // expected-error @below {{at most one -1, and 0 only on an axis of the input, but got [-1, -1]}}
  %0 = qkit.reshape %x {shape = array<i64: -1, -1>} : (tensor<4xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @reshape_c1_negative_size(%x: tensor<4xf32>) {
  // expected-error @below {{but got [-2]}}
  %0 = qkit.reshape %x {shape = array<i64: -2>} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @reshape_c1_copies_no_axis(%x: tensor<4xf32>) {
  // expected-error @below {{but got [4, 0]}}
  %0 = qkit.reshape %x {shape = array<i64: 4, 0>} : (tensor<4xf32>) -> tensor<4x1xf32>
  return
}

// -----

func.func @reshape_c2_other_count(%x: tensor<4xf32>) {
  // expected-error @below {{cannot reshape [4] to [2]}}
  %0 = qkit.reshape %x {shape = array<i64: 2>} : (tensor<4xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @reshape_c2_does_not_divide(%x: tensor<?x4xf32>) {
  // expected-error @below {{cannot reshape [?, 4] to [0, 3, -1]}}
  %0 = qkit.reshape %x {shape = array<i64: 0, 3, -1>} : (tensor<?x4xf32>) -> tensor<?x3x1xf32>
  return
}

// -----

!u8 = !quant.uniform<u8:f32, 0.5:10>
!other = !quant.uniform<u8:f32, 0.25:3>

func.func @reshape_changes_scale(%x: tensor<4x!u8>) {
  // expected-error @below {{expects operands of the result's element type}}
  %0 = qkit.reshape %x {shape = array<i64: 4>} : (tensor<4x!u8>) -> tensor<4x!other>
  return
}

// -----

func.func @transpose_c1_repeated_axis(%x: tensor<2x2xf32>) {
  // expected-error @below {{expects a permutation of 2 axes, but got [0, 0]}}
  %0 = qkit.transpose %x {permutation = array<i64: 0, 0>} : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @transpose_c1_too_short(%x: tensor<2x2xf32>) {
  // expected-error @below {{expects a permutation of 2 axes, but got [0]}}
  %0 = qkit.transpose %x {permutation = array<i64: 0>} : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @transpose_c1_no_such_axis(%x: tensor<2x2xf32>) {
  // expected-error @below {{expects a permutation of 2 axes, but got [0, 2]}}
  %0 = qkit.transpose %x {permutation = array<i64: 0, 2>} : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

!q = !quant.uniform<i8:f32:0, {0.5, 1.0}>

func.func @transpose_c2_axis_stays(%x: tensor<2x2x!q>) {
  // expected-error @below {{expects element type '!quant.uniform<i8:f32:1,}}
  %0 = qkit.transpose %x {permutation = array<i64: 1, 0>} : (tensor<2x2x!q>) -> tensor<2x2x!q>
  return
}

// -----

func.func @transpose_wrong_result(%x: tensor<2x3xf32>) {
  // expected-error @below {{expects result shape [3, 2], but got [2, 3]}}
  %0 = qkit.transpose %x {permutation = array<i64: 1, 0>} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @concat_c1_no_input() {
  // expected-error @below {{expects at least one input}}
  %0 = qkit.concat {axis = 0} : () -> tensor<2xf32>
  return
}

// -----

func.func @concat_c1_negative_axis(%x: tensor<2xf32>) {
  // expected-error @below {{expects an axis of [2], but got -1}}
  %0 = qkit.concat %x, %x {axis = -1} : (tensor<2xf32>, tensor<2xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @concat_c2_other_dimension(%x: tensor<2x3xf32>, %y: tensor<2x4xf32>) {
  // expected-error @below {{differ only along axis 0, but got [2, 3] and [2, 4]}}
  %0 = qkit.concat %x, %y {axis = 0} : (tensor<2x3xf32>, tensor<2x4xf32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @concat_c2_other_rank(%x: tensor<2x3xf32>, %y: tensor<2xf32>) {
  // expected-error @below {{differ only along axis 0, but got [2, 3] and [2]}}
  %0 = qkit.concat %x, %y {axis = 0} : (tensor<2x3xf32>, tensor<2xf32>) -> tensor<4x3xf32>
  return
}

// -----

!u8 = !quant.uniform<u8:f32, 0.5:10>
!other = !quant.uniform<u8:f32, 0.25:3>

func.func @concat_mixes_scales(%x: tensor<2x!u8>, %y: tensor<2x!other>) {
  // expected-error @below {{expects operands of the result's element type}}
  %0 = qkit.concat %x, %y {axis = 0} : (tensor<2x!u8>, tensor<2x!other>) -> tensor<4x!u8>
  return
}

// -----

func.func @reshape_c3_from_partial_bytes(%x: tensor<2x4xi1>) {
  // expected-error @below {{expects bits in rows of whole bytes, but got [2, 4]}}
  %0 = qkit.reshape %x {shape = array<i64: 8>} : (tensor<2x4xi1>) -> tensor<8xi1>
  return
}

// -----

func.func @reshape_c3_to_partial_bytes(%x: tensor<8xi1>) {
  // expected-error @below {{expects bits in rows of whole bytes, but got [4, 2]}}
  %0 = qkit.reshape %x {shape = array<i64: 4, 2>} : (tensor<8xi1>) -> tensor<4x2xi1>
  return
}

// -----

func.func @constant_bits_in_a_blob() {
  // expected-error @below {{expects bits to be dense, not a resource}}
  %0 = qkit.constant dense_resource<bits> : tensor<4xi1>
  return
}

{-# dialect_resources: {builtin: {bits: "0x0400000001000100"}} #-}

// -----

func.func @transpose_c3_bits(%x: tensor<2x8xi1>) {
  // expected-error @below {{cannot move bits, which are packed along the last axis}}
  %0 = qkit.transpose %x {permutation = array<i64: 1, 0>} : (tensor<2x8xi1>) -> tensor<8x2xi1>
  return
}
