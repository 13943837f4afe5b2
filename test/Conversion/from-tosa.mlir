// RUN: qkit-opt %s --convert-tosa-to-qkit --split-input-file --verify-diagnostics | FileCheck %s

// The slice only makes the windows end with the image.
// CHECK-LABEL: @a_rescale_is_the_rounding_of_its_layer
// CHECK-NOT: qkit.slice
// CHECK: qkit.conv {{.*}}strides = array<i64: 2, 2>{{.*}} -> tensor<?x2x2x3x!quant.uniform<i8:f32, 1.000000e+00:5>>
// CHECK-NEXT: return
func.func @a_rescale_is_the_rounding_of_its_layer(%x: tensor<?x4x4x2xi8>) -> tensor<?x2x2x3xi8> {
  %w = "tosa.const"() {values = dense<7> : tensor<3x1x1x2xi8>} : () -> tensor<3x1x1x2xi8>
  %b = "tosa.const"() {values = dense<0> : tensor<1xi32>} : () -> tensor<1xi32>
  %zero = "tosa.const"() {values = dense<0> : tensor<1xi8>} : () -> tensor<1xi8>
  %five = "tosa.const"() {values = dense<5> : tensor<1xi8>} : () -> tensor<1xi8>
  %m = "tosa.const"() {values = dense<1073741824> : tensor<1xi32>} : () -> tensor<1xi32>
  %s = "tosa.const"() {values = dense<33> : tensor<1xi8>} : () -> tensor<1xi8>
  %start = tosa.const_shape {values = dense<0> : tensor<4xindex>} : () -> !tosa.shape<4>
  %size = tosa.const_shape {values = dense<[-1, 3, 3, 2]> : tensor<4xindex>} : () -> !tosa.shape<4>
  %0 = tosa.slice %x, %start, %size : (tensor<?x4x4x2xi8>, !tosa.shape<4>, !tosa.shape<4>) -> tensor<?x3x3x2xi8>
  %1 = tosa.conv2d %0, %w, %b, %five, %zero
      {acc_type = i32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 2, 2>}
      : (tensor<?x3x3x2xi8>, tensor<3x1x1x2xi8>, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<?x2x2x3xi32>
  %y = tosa.rescale %1, %m, %s, %b, %five
      {input_unsigned = false, output_unsigned = false, per_channel = false, rounding_mode = SINGLE_ROUND, scale32 = true}
      : (tensor<?x2x2x3xi32>, tensor<1xi32>, tensor<1xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<?x2x2x3xi8>
  return %y : tensor<?x2x2x3xi8>
}

// -----

!codes = tensor<4x!quant.uniform<i8:f32, 0.5:3>>

// CHECK-LABEL: @casts_among_ops_of_qkit
// CHECK-NEXT: qkit.quantize %arg0 : {{.*}}5.000000e-01:3
// CHECK-NEXT: qkit.relu
// CHECK-NEXT: qkit.dequantize
// CHECK-NEXT: return
func.func @casts_among_ops_of_qkit(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = quant.qcast %x : tensor<4xf32> to !codes
  %1 = qkit.relu %0 : !codes
  %y = quant.dcast %1 : !codes to tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @no_such_op(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{'tosa.pow' op cannot be converted: qkit has no such op for these types}}
  %y = tosa.pow %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @halves(%x: tensor<4xf32>) -> tensor<4xf16> {
  // expected-error @below {{its tensors must have a rank, and hold f32, booleans, or integers}}
  %y = tosa.cast %x : (tensor<4xf32>) -> tensor<4xf16>
  return %y : tensor<4xf16>
}

// -----

func.func @ignored_nans(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{qkit does not ignore NaNs}}
  %y = tosa.maximum %x, %x {nan_mode = IGNORE} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @computed_integer_weights(%x: tensor<1x2x2xi8>, %zero: tensor<1xi8>) -> tensor<1x2x2xi32> {
  // expected-error @below {{its weights and bias must be constants}}
  %y = tosa.matmul %x, %x, %zero, %zero
      : (tensor<1x2x2xi8>, tensor<1x2x2xi8>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x2x2xi32>
  return %y : tensor<1x2x2xi32>
}

// -----

func.func @a_bias_of_bytes(%x: tensor<1x1x1x1xi8>) -> tensor<1x1x1x1xi32> {
  %w = "tosa.const"() {values = dense<7> : tensor<1x1x1x1xi8>} : () -> tensor<1x1x1x1xi8>
  %zero = "tosa.const"() {values = dense<0> : tensor<1xi8>} : () -> tensor<1xi8>
  // expected-error @below {{its bias and its result must be f32, or i32 for integers}}
  %y = tosa.conv2d %x, %w, %zero, %zero, %zero
      {acc_type = i32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>}
      : (tensor<1x1x1x1xi8>, tensor<1x1x1x1xi8>, tensor<1xi8>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x1x1x1xi32>
  return %y : tensor<1x1x1x1xi32>
}
