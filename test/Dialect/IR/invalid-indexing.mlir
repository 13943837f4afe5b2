// RUN: qkit-opt %s --split-input-file --verify-diagnostics

func.func @cumsum_c1_no_such_axis(%x: tensor<4xf32>) {
  // expected-error @below {{expects an axis of [4], but got 1}}
  %0 = qkit.cumsum %x {axis = 1} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @gather_c1_no_such_axis(%x: tensor<4xf32>, %i: tensor<2xi64>) {
  // expected-error @below {{expects an axis of [4], but got -1}}
  %0 = qkit.gather %x, %i {axis = -1} : (tensor<4xf32>, tensor<2xi64>) -> tensor<2xf32>
  return
}

// -----

func.func @gather_c2_other_rank(%x: tensor<4x2xf32>, %i: tensor<2xi64>) {
  // expected-error @below {{expects indices that broadcast with [4, 2] on all axes but 0, but got [2]}}
  %0 = qkit.gather %x, %i {axis = 0} : (tensor<4x2xf32>, tensor<2xi64>) -> tensor<1x2xf32>
  return
}

// -----

func.func @gather_c2_other_size(%x: tensor<4x3xf32>, %i: tensor<5x2xi64>) {
  // expected-error @below {{expects indices that broadcast with [4, 3] on all axes but 0, but got [5, 2]}}
  %0 = qkit.gather %x, %i {axis = 0} : (tensor<4x3xf32>, tensor<5x2xi64>) -> tensor<5x2xf32>
  return
}

// -----

func.func @scatter_c1_too_many_updates(%x: tensor<4x3xf32>, %i: tensor<2xi64>) {
  // expected-error @below {{expects updates of shape [2, 3], but got [4, 3]}}
  %0 = qkit.scatter %x, %i, %x
      : (tensor<4x3xf32>, tensor<2xi64>, tensor<4x3xf32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @scatter_c2_sum_of_halves(%x: tensor<4x3xf16>, %i: tensor<4xi64>) {
  // expected-error @below {{expects f32, i32 or i64 for a reduction, but got 'f16'}}
  %0 = qkit.scatter %x, %i, %x {reduction = #qkit.reduction<add>}
      : (tensor<4x3xf16>, tensor<4xi64>, tensor<4x3xf16>) -> tensor<4x3xf16>
  return
}
