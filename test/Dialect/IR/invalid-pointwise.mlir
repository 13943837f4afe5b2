// RUN: qkit-opt %s --split-input-file --verify-diagnostics

!u8 = !quant.uniform<u8:f32, 0.5:10>

func.func @quantize_changes_shape(%x: tensor<4xf32>) {
  // expected-error @below {{expects result shape [4], but got [2, 2]}}
  %0 = qkit.quantize %x : tensor<4xf32> to tensor<2x2x!u8>
  return
}

// -----

!u8 = !quant.uniform<u8:f32, 0.5:10>
!s8 = !quant.uniform<i8:f32, 0.25>

func.func @recast_c1_changes_sign(%x: tensor<4x!u8>) {
  // expected-error @below {{expects the same storage on both sides}}
  %0 = qkit.recast %x : tensor<4x!u8> to tensor<4x!s8>
  return
}

// -----

!u8 = !quant.uniform<u8:f32, 0.5:10>
!q = !quant.uniform<u8<0:127>:f32, 1.0>

func.func @recast_c1_changes_range(%x: tensor<4x!u8>) {
  // expected-error @below {{expects the same storage on both sides}}
  %0 = qkit.recast %x : tensor<4x!u8> to tensor<4x!q>
  return
}

// -----

func.func @clip_c1_reversed(%x: tensor<4xf32>) {
  // expected-error @below {{expects min <= max, but got 2.000000e+00 and 1.000000e+00}}
  %0 = qkit.clip %x {min = 2.0 : f32, max = 1.0 : f32} : tensor<4xf32>
  return
}

// -----

func.func @clip_c1_nan(%x: tensor<4xf32>) {
  // expected-error @below {{expects min <= max, but got nan}}
  %0 = qkit.clip %x {min = 0x7FC00000 : f32, max = 1.0 : f32} : tensor<4xf32>
  return
}

// -----

func.func @add_c1_no_broadcast(%x: tensor<4xf32>, %y: tensor<3xf32>) {
  // expected-error @below {{expects shapes that broadcast, but got [4] and [3]}}
  %0 = qkit.add %x, %y : (tensor<4xf32>, tensor<3xf32>) -> tensor<4xf32>
  return
}

// -----

!u8 = !quant.uniform<u8:f32, 0.5:10>

func.func @add_c2_mixed_operands(%x: tensor<4xf32>, %y: tensor<4x!u8>) {
  // expected-error @below {{expects all floats or quantized operands}}
  %0 = qkit.add %x, %y : (tensor<4xf32>, tensor<4x!u8>) -> tensor<4xf32>
  return
}

// -----

!u8 = !quant.uniform<u8:f32, 0.5:10>

func.func @add_c2_floats_to_codes(%x: tensor<4xf32>) {
  // expected-error @below {{expects all floats or quantized operands, but got 'f32' + 'f32' ->}}
  %0 = qkit.add %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4x!u8>
  return
}

// -----

func.func @mul_no_broadcast(%x: tensor<4xf32>, %y: tensor<3xf32>) {
  // expected-error @below {{expects shapes that broadcast, but got [4] and [3]}}
  %0 = qkit.mul %x, %y : (tensor<4xf32>, tensor<3xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @relu_grad_no_broadcast(%x: tensor<4xf32>, %y: tensor<3xf32>) {
  // expected-error @below {{expects shapes that broadcast, but got [4] and [3]}}
  %0 = qkit.relu_grad %x, %y : (tensor<4xf32>, tensor<3xf32>) -> tensor<4xf32>
  return
}

// -----

!u8 = !quant.uniform<u8:f32, 1.0>

func.func @recast_c1_plain_integers_to_bytes(%x: tensor<4xi32>) {
  // expected-error @below {{expects the same storage on both sides, but got 'i32' and}}
  %0 = qkit.recast %x : tensor<4xi32> to tensor<4x!u8>
  return
}
