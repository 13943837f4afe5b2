// RUN: qkit-opt %s --split-input-file --verify-diagnostics

func.func @slice_c1_no_such_axis(%x: tensor<2x4xf32>) {
  // expected-error @below {{expects an axis of [2, 4], but got 2}}
  %0 = qkit.slice %x {axis = 2, start = 0, end = 1} : (tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @slice_c2_no_step(%x: tensor<2x4xf32>) {
  // expected-error @below {{expects a step other than 0}}
  %0 = qkit.slice %x {axis = 1, start = 0, end = 4, step = 0} : (tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @take_c1_negative_axis(%x: tensor<2x4xf32>) {
  // expected-error @below {{expects an axis of [2, 4], but got -1}}
  %0 = qkit.take %x {axis = -1, indices = array<i64: 0>} : (tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @take_c2_index_too_large(%x: tensor<2x4xf32>) {
  // expected-error @below {{expects indices of an axis of size [4], but got 4}}
  %0 = qkit.take %x {axis = 1, indices = array<i64: 0, 4>} : (tensor<2x4xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @take_c2_negative_index(%x: tensor<2x?xf32>) {
  // expected-error @below {{but got -1}}
  %0 = qkit.take %x {axis = 1, indices = array<i64: -1>} : (tensor<2x?xf32>) -> tensor<2x1xf32>
  return
}

// -----

func.func @pad_c1_no_such_axis(%x: tensor<2x4xf32>) {
  // expected-error @below {{expects an axis of [2, 4], but got 2}}
  %0 = qkit.pad %x {axis = 2, pads = array<i64: 0, 0>} : (tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @pad_negative(%x: tensor<2x4xf32>) {
  // expected-error @below {{expects pads that are not negative, but got [1, -1]}}
  %0 = qkit.pad %x {axis = 1, pads = array<i64: 1, -1>} : (tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @resize_c1_no_such_axis(%x: tensor<2x4xf32>) {
  // expected-error @below {{expects an axis of [2, 4], but got 2}}
  %0 = qkit.resize %x {axis = 2, size = 4, filter = #qkit.filter<linear>}
      : (tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @resize_c2_no_length(%x: tensor<2x4xf32>) {
  // expected-error @below {{expects a size, or a scale in}}
  %0 = qkit.resize %x {axis = 1, filter = #qkit.filter<linear>}
      : (tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @resize_c2_negative_scale(%x: tensor<2x4xf32>) {
  // expected-error @below {{a scale in [2^-24, 2^24]}}
  %0 = qkit.resize %x {axis = 1, scale = -1.0 : f32, filter = #qkit.filter<linear>}
      : (tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @resize_c2_nothing_left(%x: tensor<2x4xf32>) {
  // expected-error @below {{expects to give from 1 to 2^24 indices, but gives 0}}
  %0 = qkit.resize %x {axis = 1, scale = 0.2 : f32, filter = #qkit.filter<linear>}
      : (tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @resize_c2_too_long(%x: tensor<2x4xf32>) {
  // expected-error @below {{but gives 16777217}}
  %0 = qkit.resize %x {axis = 1, size = 16777217, filter = #qkit.filter<linear>}
      : (tensor<2x4xf32>) -> tensor<2x16777217xf32>
  return
}

// -----

!u8 = !quant.uniform<u8:f32, 0.5:10>

func.func @resize_c3_floats_to_codes(%x: tensor<2x4xf32>) {
  // expected-error @below {{expects a float result for a float input}}
  %0 = qkit.resize %x {axis = 1, size = 4, filter = #qkit.filter<linear>}
      : (tensor<2x4xf32>) -> tensor<2x4x!u8>
  return
}

// -----

func.func @reduce_c1_no_such_axis(%x: tensor<2x4xf32>) {
  // expected-error @below {{expects an axis of [2, 4], but got 2}}
  %0 = qkit.reduce %x {axis = 2, combiner = #qkit.combiner<sum>}
      : (tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @reduce_c2_float_index(%x: tensor<2x4xf32>) {
  // expected-error @below {{expects element type 'i64', but got 'f32'}}
  %0 = qkit.reduce %x {axis = 1, combiner = #qkit.combiner<argmax>}
      : (tensor<2x4xf32>) -> tensor<2x1xf32>
  return
}

// -----

func.func @reduce_c2_integer_sum_of_floats(%x: tensor<2x4xf32>) {
  // expected-error @below {{expects element type 'f32', but got 'i64'}}
  %0 = qkit.reduce %x {axis = 1, combiner = #qkit.combiner<sum>}
      : (tensor<2x4xf32>) -> tensor<2x1xi64>
  return
}

// -----

func.func @reduce_c3_mean_of_integers(%x: tensor<2x4xi64>) {
  // expected-error @below {{expects floats for a mean}}
  %0 = qkit.reduce %x {axis = 1, combiner = #qkit.combiner<mean>}
      : (tensor<2x4xi64>) -> tensor<2x1xi64>
  return
}
