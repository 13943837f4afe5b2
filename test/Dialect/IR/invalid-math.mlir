// RUN: qkit-opt %s --split-input-file --verify-diagnostics

func.func @div_unlike_shapes(%a: tensor<3xf32>, %b: tensor<4xf32>) {
  // expected-error @below {{broadcast}}
  %0 = qkit.div %a, %b : (tensor<3xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @integer_unlike_shapes(%a: tensor<3xi64>, %b: tensor<4xi64>) {
  // expected-error @below {{broadcast}}
  %0 = qkit.integer %a, %b {kind = #qkit.operation<add>}
      : (tensor<3xi64>, tensor<4xi64>) -> tensor<4xi64>
  return
}

// -----

func.func @integer_unlike_widths(%a: tensor<4xi32>, %b: tensor<4xi64>) {
  // expected-error @below {{have same element type}}
  %0 = qkit.integer %a, %b {kind = #qkit.operation<add>}
      : (tensor<4xi32>, tensor<4xi64>) -> tensor<4xi64>
  return
}

// -----

func.func @cast_c1_no_f32(%x: tensor<4xf16>) {
  // expected-error @below {{expects f32 on one side or integers on both, but got 'f16' and 'i32'}}
  %0 = qkit.cast %x : tensor<4xf16> to tensor<4xi32>
  return
}

// -----

func.func @cast_to_odd_width(%x: tensor<4xf32>) {
  // expected-error @below {{plain number}}
  %0 = qkit.cast %x : tensor<4xf32> to tensor<4xi3>
  return
}

// -----

!u8 = !quant.uniform<u8:f32, 0.5:10>

func.func @lut_c1_short_table(%x: tensor<4x!u8>) {
  // expected-error @below {{expects a table of 256 codes, but got 255}}
  %0 = qkit.lut %x {table = dense<0> : tensor<255xui8>} : tensor<4x!u8> to tensor<4x!u8>
  return
}

// -----

!u8 = !quant.uniform<u8:f32, 0.5:10>
!narrow = !quant.uniform<u8<0:200>:f32, 0.5>

func.func @lut_c1_code_out_of_range(%x: tensor<4x!u8>) {
  // expected-error @below {{expects codes in [0, 200], but got 201}}
  %0 = qkit.lut %x {table = dense<201> : tensor<256xui8>} : tensor<4x!u8> to tensor<4x!narrow>
  return
}

// -----

func.func @integer_c1_sum_of_booleans(%a: tensor<4xui1>) {
  // expected-error @below {{expects min or max for booleans, but got add}}
  %0 = qkit.integer %a, %a {kind = #qkit.operation<add>}
      : (tensor<4xui1>, tensor<4xui1>) -> tensor<4xui1>
  return
}

// -----

func.func @compare_c1_unlike_types(%a: tensor<4xf32>, %b: tensor<4xi32>) {
  // expected-error @below {{all of {lhs, rhs} have same element type}}
  %0 = qkit.compare %a, %b {predicate = #qkit.predicate<eq>}
      : (tensor<4xf32>, tensor<4xi32>) -> tensor<4xui1>
  return
}

// -----

func.func @select_c1_unlike_choices(%p: tensor<4xui1>, %a: tensor<4xf32>, %b: tensor<4xf16>) {
  // expected-error @below {{have same element type}}
  %0 = qkit.select %p, %a, %b : (tensor<4xui1>, tensor<4xf32>, tensor<4xf16>) -> tensor<4xf32>
  return
}

// -----

func.func @select_unlike_shapes(%p: tensor<3xui1>, %a: tensor<4xf32>) {
  // expected-error @below {{broadcast}}
  %0 = qkit.select %p, %a, %a : (tensor<3xui1>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}
