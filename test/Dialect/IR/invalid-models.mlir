// A pass that needs a whole model first checks that it has one.
// RUN: qkit-opt %s --qkit-name-steps --split-input-file --verify-diagnostics

// expected-error @below {{is not a model: it needs one block and a result}}
func.func @no_result(%x: tensor<4xf32>) {
  return
}

// -----

// expected-error @below {{but got 'tensor<4xi3>'}}
func.func @unknown_element(%x: tensor<4xi3>) -> tensor<4xi3> {
  return %x : tensor<4xi3>
}

// -----

!q = !quant.uniform<i8<-127:127>:f32, 1.0>

// expected-error @below {{per-tensor codes with their whole storage range}}
func.func @narrow_range(%x: tensor<4x!q>) -> tensor<4x!q> {
  return %x : tensor<4x!q>
}

// -----

// expected-error @below {{expects at most 2^40 elements}}
func.func @huge_input(%x: tensor<0x2199023255552xf32>) -> tensor<0x2199023255552xf32> {
  return %x : tensor<0x2199023255552xf32>
}

// -----

func.func @foreign_op(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{cannot be part of a model}}
  %0 = arith.negf %x : tensor<4xf32>
  return %x : tensor<4xf32>
}

// -----

// expected-error @below {{but got 'tensor<8xi1>'}}
func.func @bits_as_an_input(%x: tensor<8xi1>) -> tensor<8xi1> {
  return %x : tensor<8xi1>
}
