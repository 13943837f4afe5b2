// RUN: qkit-opt %s --split-input-file --verify-diagnostics

func.func @normalize_c1_no_such_axis(%x: tensor<2x4xf32>) {
  // expected-error @below {{expects an axis of [2, 4], but got 2}}
  %0 = qkit.normalize %x {axis = 2, epsilon = 0.0 : f32} : (tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @hadamard_c1_odd_block(%x: tensor<6xf32>) {
  // expected-error @below {{expects a block of 2, 4, 8, 16, 32 or 64, but got 3}}
  %0 = qkit.hadamard %x {block = 3} : (tensor<6xf32>) -> tensor<6xf32>
  return
}

// -----

func.func @hadamard_c2_part_of_a_block(%x: tensor<6xf32>) {
  // expected-error @below {{expects a last axis that 4 divides, but got [6]}}
  %0 = qkit.hadamard %x {block = 4} : (tensor<6xf32>) -> tensor<6xf32>
  return
}

// -----

func.func @round_rows_c1_free_width(%x: tensor<2x?xf32>) {
  // expected-error @below {{expects rows of 1 to 256 elements, but got [2, ?]}}
  %0 = qkit.round_rows %x : (tensor<2x?xf32>) -> tensor<2x?xui8>
  return
}

// -----

!wide = tensor<1x5x2x300xf32>
func.func @attention_c1_wide_heads(%x: !wide) {
  // expected-error @below {{expects some heads of 1 to 256 channels, but got [1, 5, 2, 300]}}
  %0 = qkit.attention %x, %x, %x {scale = 1.0 : f32} : (!wide, !wide, !wide) -> !wide
  return
}

// -----

!three = tensor<1x5x3x4xf32>
!two = tensor<1x5x2x4xf32>
func.func @attention_c1_uneven_groups(%q: !three, %k: !two) {
  // expected-error @below {{cannot share 2 heads among 3 heads of queries}}
  %0 = qkit.attention %q, %k, %k {scale = 1.0 : f32} : (!three, !two, !two) -> !three
  return
}

// -----

!five = tensor<1x5x2x4xf32>
!six = tensor<1x6x2x4xf32>
func.func @attention_c2_more_values_than_keys(%x: !five, %v: !six) {
  // expected-error @below {{but got [1, 5, 2, 4], [1, 5, 2, 4] and [1, 6, 2, 4]}}
  %0 = qkit.attention %x, %x, %v {scale = 1.0 : f32} : (!five, !five, !six) -> !five
  return
}

// -----

!heads = tensor<1x5x2x4xf32>
func.func @attention_c3_bias_of_a_larger_batch(%x: !heads, %bias: tensor<3x1x1x5xf32>) {
  // expected-error @below {{cannot broadcast [3, 1, 1, 5] to [1, 2, 5, 5]}}
  %0 = qkit.attention %x, %x, %x biases [%bias] {scale = 1.0 : f32}
      : (!heads, !heads, !heads, tensor<3x1x1x5xf32>) -> !heads
  return
}

// -----

!heads = tensor<1x5x2x4xf32>
func.func @attention_c4_too_few_heads(%x: !heads) {
  // expected-error @below {{expects at least 3 heads, but got [1, 5, 2, 4]}}
  %0 = qkit.attention %x, %x, %x {scale = 1.0 : f32, rounds, heads = array<i64: 0, 2, 1, 2, 0, 2>}
      : (!heads, !heads, !heads) -> !heads
  return
}

// -----

!heads = tensor<1x5x2x4xf32>
func.func @attention_c5_lengths_in_float(%x: !heads, %lengths: tensor<i64>) {
  // expected-error @below {{expects 'rounds', since it has lengths, heads or a cache}}
  %0 = qkit.attention %x, %x, %x lengths %lengths {scale = 1.0 : f32}
      : (!heads, !heads, !heads, tensor<i64>) -> !heads
  return
}

// -----

!heads = tensor<1x5x2x4xf32>
!cache = tensor<5x1x2x8xui8>
func.func @attention_c6_only_keys_are_rounded(%x: !heads, %keys: !cache) {
  // expected-error @below {{expects both keys and values to be rounded, or neither}}
  %0 = qkit.attention %x, %keys, %x {scale = 1.0 : f32, rounds} : (!heads, !cache, !heads) -> !heads
  return
}

// -----

func.func @kernel_c6_rows_that_are_floats(%x: tensor<2x5x4xf32>) {
  // expected-error @below {{expects 'used_rows' to name an input with an i64 for each sample}}
  %0 = qkit.kernel(%x) {used_rows = 0} : (tensor<2x5x4xf32>) -> tensor<2x5x4xf32> {
  ^bb0(%own: tensor<2x5x4xf32>):
    qkit.yield %own : tensor<2x5x4xf32>
  }
  return
}

// -----

// expected-error @below {{expects a block that is a power of 2 up to 64, but got 128}}
#large = #qkit.levelling<block = 128>

// -----

// expected-error @below {{expects gains other than 0}}
#lossy = #qkit.levelling<gains = [1.0, 0.0], block = 1>

// -----

// expected-error @below {{a #qkit.levelling that fits the tensor's channels}}
func.func @levelling_of_other_channels(%x: tensor<2x6xf32> {qkit.token_scales = #qkit.levelling<block = 4>}) {
  return
}
