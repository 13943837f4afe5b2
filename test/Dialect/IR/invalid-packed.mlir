// RUN: qkit-opt %s --split-input-file --verify-diagnostics

func.func @unpack_c1_three_sizes(%a: tensor<1x2x4x64xui8>, %b: tensor<1x2x16xf32>) {
  // expected-error @below {{expects the shape of a matrix or of filters, but got [2, 32, 10]}}
  %0 = qkit.unpack %a, %b {shape = array<i64: 2, 32, 10>}
      : (tensor<1x2x4x64xui8>, tensor<1x2x16xf32>) -> tensor<2x32x10xf32>
  return
}

// -----

func.func @unpack_c1_too_few_panels(%a: tensor<1x2x4x64xui8>, %b: tensor<1x2x16xf32>) {
  // expected-error @below {{expects codes of shape [2, 2, 4, 64], but got [1, 2, 4, 64]}}
  %0 = qkit.unpack %a, %b {shape = array<i64: 64, 17>}
      : (tensor<1x2x4x64xui8>, tensor<1x2x16xf32>) -> tensor<64x17xf32>
  return
}

// -----

func.func @unpack_c2_odd_block(%a: tensor<1x2x4x64xui8>, %b: tensor<1x2x16xf32>) {
  // expected-error @below {{cannot have blocks of 48}}
  %0 = qkit.unpack %a, %b {shape = array<i64: 64, 10>, block = 48}
      : (tensor<1x2x4x64xui8>, tensor<1x2x16xf32>) -> tensor<64x10xf32>
  return
}

// -----

func.func @unpack_c2_factors_for_two_groups(%a: tensor<1x2x4x64xui8>, %b: tensor<1x2x16xi8>) {
  // expected-error @below {{cannot have blocks of 64}}
  %0 = qkit.unpack %a, %b {shape = array<i64: 64, 10>, block = 64}
      : (tensor<1x2x4x64xui8>, tensor<1x2x16xi8>) -> tensor<64x10x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @unpack_c3_factors_of_bytes(%a: tensor<1x2x8x64xui8>, %b: tensor<1x2x16xi8>) {
  // expected-error @below {{or else factors just if the codes have 4 bits}}
  %0 = qkit.unpack %a, %b {shape = array<i64: 64, 10>}
      : (tensor<1x2x8x64xui8>, tensor<1x2x16xi8>) -> tensor<64x10x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @unpack_c3_too_many_scales(%a: tensor<1x2x4x64xui8>, %b: tensor<1x2x16xf32>) {
  // expected-error @below {{expects parameters of shape [1, 1, 16], but got [1, 2, 16]}}
  %0 = qkit.unpack %a, %b {shape = array<i64: 64, 10>, block = 64}
      : (tensor<1x2x4x64xui8>, tensor<1x2x16xf32>) -> tensor<64x10xf32>
  return
}

// -----

func.func @unpack_c3_floats_without_scales(%a: tensor<1x2x8x64xui8>) {
  // expected-error @below {{expects a result of f32 just if it has f32 scales}}
  %0 = qkit.unpack %a {shape = array<i64: 64, 10>}
      : (tensor<1x2x8x64xui8>) -> tensor<64x10xf32>
  return
}

// -----

func.func @unpack_c4_zero_point(%a: tensor<1x2x8x64xui8>) {
  // expected-error @below {{expects codes of i8 with zero point 0 and their whole range}}
  %0 = qkit.unpack %a {shape = array<i64: 64, 10>}
      : (tensor<1x2x8x64xui8>) -> tensor<64x10x!quant.uniform<i8:f32, 0.5:3>>
  return
}

// -----

func.func @unpack_columns_c1_filters(%a: tensor<2xi64>, %b: tensor<1x2x8x64xui8>) {
  // expected-error @below {{expects the shape of a matrix, but got [10, 1, 1, 64]}}
  %0 = qkit.unpack_columns %a, %b {shape = array<i64: 10, 1, 1, 64>}
      : (tensor<2xi64>, tensor<1x2x8x64xui8>) -> tensor<2x64xf32>
  return
}

// -----

func.func @block_matmul_c4_bytes(%a: tensor<3x2x36xui8>, %b: tensor<1x2x8x64xui8>, %c: tensor<1x2x16xf32>) {
  // expected-error @below {{expects codes of 4 bits, with f32 scales for blocks of 32 to 256}}
  %0 = qkit.block_matmul %a, %b, %c {shape = array<i64: 64, 10>}
      : (tensor<3x2x36xui8>, tensor<1x2x8x64xui8>, tensor<1x2x16xf32>) -> tensor<3x10xf32>
  return
}

// -----

func.func @block_matmul_c5_rows_without_steps(%a: tensor<3x2x32xui8>, %b: tensor<1x2x4x64xui8>, %c: tensor<1x2x16xf32>) {
  // expected-error @below {{expects rows of 64 codes in rounded blocks of 32, but got [3, 2, 32]}}
  %0 = qkit.block_matmul %a, %b, %c {shape = array<i64: 64, 10>}
      : (tensor<3x2x32xui8>, tensor<1x2x4x64xui8>, tensor<1x2x16xf32>) -> tensor<3x10xf32>
  return
}
