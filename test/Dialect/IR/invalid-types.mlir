// RUN: qkit-opt %s --split-input-file --verify-diagnostics

!q = !quant.uniform<u8:f32, 1.0e-40>

func.func @t1_subnormal_scale(%x: tensor<4x!q>) {
  // expected-error @below {{expects a positive, normal scale, but got 1.000000e-40}}
  %0 = qkit.relu %x : tensor<4x!q>
  return
}

// -----

!q = !quant.uniform<u8:f32, 0.1>

func.func @t1_inexact_scale(%x: tensor<4x!q>) {
  // expected-error @below {{exact in f32, but got 1.000000e-01; the nearest is 1.0000000149011612e-01}}
  %0 = qkit.relu %x : tensor<4x!q>
  return
}

// -----

!q = !quant.uniform<i8:f32:0, {0.5, 0.3}>

func.func @t1_inexact_scale_of_one_channel(%x: tensor<2x!q>) {
  // expected-error @below {{expects a scale that is exact in f32, but got 3.000000e-01}}
  %0 = qkit.dequantize %x : tensor<2x!q> to tensor<2xf32>
  return
}

// -----

!q = !quant.uniform<u8:f32, 1.0:256>

func.func @t2_zero_point_outside_storage(%x: tensor<4x!q>) {
  // expected-error @below {{expects a zero point in [0, 255], but got 256}}
  %0 = qkit.relu %x : tensor<4x!q>
  return
}

// -----

!q = !quant.uniform<i32:f32, 1.0:1>

func.func @t2_offset_sums(%x: tensor<4x!q>) {
  // expected-error @below {{expects a zero point in [0, 0], but got 1}}
  %0 = qkit.dequantize %x : tensor<4x!q> to tensor<4xf32>
  return
}

// -----

!q = !quant.uniform<i8:f32:0, {0.5, 1.0}>

func.func @t3_too_few_scales(%x: tensor<3x!q>) {
  // expected-error @below {{expects one scale for each index of axis 0 of [3], but got 2}}
  %0 = qkit.dequantize %x : tensor<3x!q> to tensor<3xf32>
  return
}

// -----

!q = !quant.uniform<i8:f32:1, {0.5, 1.0}>

func.func @t3_no_such_axis(%x: tensor<2x!q>) {
  // expected-error @below {{expects one scale for each index of axis 1 of [2], but got 2}}
  %0 = qkit.dequantize %x : tensor<2x!q> to tensor<2xf32>
  return
}

// -----

func.func @t4_rank_9(%x: tensor<1x1x1x1x1x1x1x1x1xf32>) {
  // expected-error @below {{expects a rank of at most 8, but got 9}}
  %0 = qkit.relu %x : tensor<1x1x1x1x1x1x1x1x1xf32>
  return
}

// -----

func.func @t4_too_many_elements(%x: tensor<1048576x1048577xf32>) {
  // expected-error @below {{expects at most 2^40 elements, but got shape [1048576, 1048577]}}
  %0 = qkit.relu %x : tensor<1048576x1048577xf32>
  return
}

// -----

func.func @t4_count_wraps_64_bits(%x: tensor<4294967296x4294967296xf32>) {
  // expected-error @below {{expects at most 2^40 elements}}
  %0 = qkit.relu %x : tensor<4294967296x4294967296xf32>
  return
}

// -----

func.func @encoding(%x: tensor<4xf32,"sparse">) {
  // expected-error @below {{expects a tensor without an encoding}}
  %0 = qkit.relu %x : tensor<4xf32,"sparse">
  return
}

// -----

func.func @unsupported_element(%x: tensor<4xf16>) {
  // expected-error @below {{operand #0 must be ranked tensor of 32-bit float or per-tensor quantized u8, i8 or i16}}
  %0 = qkit.relu %x : tensor<4xf16>
  return
}

// -----

!i16 = !quant.uniform<i16:f32, 1.0>
!w = !quant.uniform<i16:f32, 1.0>

func.func @weights_with_the_lowest_code(%x: tensor<1x2x!i16>, %w: tensor<2x2x!w>, %b: tensor<2xi64>) {
  // expected-error @below {{quantized u8, i8 or symmetric i16 above -32768}}
  %0 = qkit.matmul %x, %w, %b : (tensor<1x2x!i16>, tensor<2x2x!w>, tensor<2xi64>) -> tensor<1x2xf32>
  return
}

// -----

!i16 = !quant.uniform<i16:f32, 1.0>
!w = !quant.uniform<i16<-32767:32767>:f32:1, {1.0, 1.0:1}>

func.func @weights_with_a_zero_point(%x: tensor<1x2x!i16>, %w: tensor<2x2x!w>, %b: tensor<2xi64>) {
  // expected-error @below {{quantized u8, i8 or symmetric i16 above -32768}}
  %0 = qkit.matmul %x, %w, %b : (tensor<1x2x!i16>, tensor<2x2x!w>, tensor<2xi64>) -> tensor<1x2xf32>
  return
}

// -----

!i16 = !quant.uniform<i16:f32, 1.0>
!w = !quant.uniform<u16:f32, 1.0>

func.func @unsigned_16_bit_weights(%x: tensor<1x2x!i16>, %w: tensor<2x2x!w>, %b: tensor<2xi64>) {
  // expected-error @below {{quantized u8, i8 or symmetric i16 above -32768}}
  %0 = qkit.matmul %x, %w, %b : (tensor<1x2x!i16>, tensor<2x2x!w>, tensor<2xi64>) -> tensor<1x2xf32>
  return
}

// -----

func.func @unsigned_16_bit_activations(%x: tensor<4x!quant.uniform<u16:f32, 1.0>>) {
  // expected-error @below {{per-tensor quantized u8, i8 or i16}}
  %0 = qkit.relu %x : tensor<4x!quant.uniform<u16:f32, 1.0>>
  return
}
