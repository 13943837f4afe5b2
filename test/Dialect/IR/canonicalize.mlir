// RUN: qkit-opt %s --canonicalize | FileCheck %s

!u8 = !quant.uniform<u8:f32, 0.5:10>
!other = !quant.uniform<u8:f32, 0.25:3>
!positive = !quant.uniform<u8:f32, 0.5>
// 2^127, so that code 2 stands for infinity.
!huge = !quant.uniform<u8:f32, 1.7014118346046923e38>

// CHECK-LABEL: @identities
// CHECK-NEXT: return %arg0
func.func @identities(%x: tensor<?x4x!u8>) -> tensor<?x4x!u8> {
  %0 = qkit.reshape %x {shape = array<i64: 0, -1>} : (tensor<?x4x!u8>) -> tensor<?x4x!u8>
  %1 = qkit.transpose %0 {permutation = array<i64: 0, 1>} : (tensor<?x4x!u8>) -> tensor<?x4x!u8>
  %2 = qkit.concat %1 {axis = 1} : (tensor<?x4x!u8>) -> tensor<?x4x!u8>
  %3 = qkit.requantize %2 : tensor<?x4x!u8> to tensor<?x4x!u8>
  %4 = qkit.recast %3 : tensor<?x4x!u8> to tensor<?x4x!u8>
  return %4 : tensor<?x4x!u8>
}

// CHECK-LABEL: @reshapes_merge
// CHECK-NEXT: qkit.reshape %arg0 to [0, 3, 2]
// CHECK-NEXT: return
func.func @reshapes_merge(%x: tensor<?x2x3xf32>) -> tensor<?x3x2xf32> {
  %0 = qkit.reshape %x {shape = array<i64: 0, 6>} : (tensor<?x2x3xf32>) -> tensor<?x6xf32>
  %1 = qkit.reshape %0 {shape = array<i64: 0, -1, 2>} : (tensor<?x6xf32>) -> tensor<?x3x2xf32>
  return %1 : tensor<?x3x2xf32>
}

// The second reshape copies a dimension that the first has doubled.
// CHECK-LABEL: @reshapes_of_other_batches_stay
// CHECK-COUNT-2: qkit.reshape
func.func @reshapes_of_other_batches_stay(%x: tensor<?x8xf32>) -> tensor<?x2x2xf32> {
  %0 = qkit.reshape %x {shape = array<i64: -1, 4>} : (tensor<?x8xf32>) -> tensor<?x4xf32>
  %1 = qkit.reshape %0 {shape = array<i64: 0, 2, 2>} : (tensor<?x4xf32>) -> tensor<?x2x2xf32>
  return %1 : tensor<?x2x2xf32>
}

// CHECK-LABEL: @transposes_compose
// CHECK-NEXT: qkit.transpose %arg0 {permutation = array<i64: 1, 2, 0>}
// CHECK-NEXT: return
func.func @transposes_compose(%x: tensor<2x3x4xf32>) -> tensor<3x4x2xf32> {
  %0 = qkit.transpose %x {permutation = array<i64: 1, 0, 2>}
      : (tensor<2x3x4xf32>) -> tensor<3x2x4xf32>
  %1 = qkit.transpose %0 {permutation = array<i64: 0, 2, 1>}
      : (tensor<3x2x4xf32>) -> tensor<3x4x2xf32>
  return %1 : tensor<3x4x2xf32>
}

// CHECK-LABEL: @square_transpose_stays
// CHECK-NEXT: qkit.transpose
func.func @square_transpose_stays(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %0 = qkit.transpose %x {permutation = array<i64: 1, 0>} : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}

// CHECK-LABEL: @exact_round_trip
// CHECK-NEXT: return %arg0
func.func @exact_round_trip(%x: tensor<4x!u8>) -> tensor<4x!u8> {
  %0 = qkit.dequantize %x : tensor<4x!u8> to tensor<4xf32>
  %1 = qkit.quantize %0 : tensor<4xf32> to tensor<4x!u8>
  return %1 : tensor<4x!u8>
}

// CHECK-LABEL: @roundings_stay
// CHECK-NEXT: qkit.quantize
// CHECK-NEXT: qkit.dequantize
// CHECK-NEXT: qkit.quantize
// CHECK-NEXT: qkit.requantize
// CHECK-NEXT: qkit.requantize
func.func @roundings_stay(%x: tensor<4xf32>) -> tensor<4x!other> {
  %0 = qkit.quantize %x : tensor<4xf32> to tensor<4x!u8>
  %1 = qkit.dequantize %0 : tensor<4x!u8> to tensor<4xf32>
  %2 = qkit.quantize %1 : tensor<4xf32> to tensor<4x!other>
  %3 = qkit.requantize %2 : tensor<4x!other> to tensor<4x!u8>
  %4 = qkit.requantize %3 : tensor<4x!u8> to tensor<4x!other>
  return %4 : tensor<4x!other>
}

// CHECK-LABEL: @overflowing_round_trip_stays
// CHECK-NEXT: qkit.dequantize
// CHECK-NEXT: qkit.quantize
func.func @overflowing_round_trip_stays(%x: tensor<4x!huge>) -> tensor<4x!huge> {
  %0 = qkit.dequantize %x : tensor<4x!huge> to tensor<4xf32>
  %1 = qkit.quantize %0 : tensor<4xf32> to tensor<4x!huge>
  return %1 : tensor<4x!huge>
}

// CHECK-LABEL: @recasts_cancel
// CHECK-NEXT: return %arg0
func.func @recasts_cancel(%x: tensor<4x!u8>) -> tensor<4x!u8> {
  %0 = qkit.recast %x : tensor<4x!u8> to tensor<4x!other>
  %1 = qkit.recast %0 : tensor<4x!other> to tensor<4x!u8>
  return %1 : tensor<4x!u8>
}

// CHECK-LABEL: @relu
// CHECK-NEXT: %[[ONCE:.*]] = qkit.relu %arg0
// CHECK-NEXT: %[[OFFSET:.*]] = qkit.relu %arg1
// CHECK-NEXT: return %[[ONCE]], %[[OFFSET]], %arg2
func.func @relu(%x: tensor<4xf32>, %offset: tensor<4x!u8>, %positive: tensor<4x!positive>)
    -> (tensor<4xf32>, tensor<4x!u8>, tensor<4x!positive>) {
  %0 = qkit.relu %x : tensor<4xf32>
  %1 = qkit.relu %0 : tensor<4xf32>
  %2 = qkit.relu %offset : tensor<4x!u8>
  %3 = qkit.relu %positive : tensor<4x!positive>
  return %1, %2, %3 : tensor<4xf32>, tensor<4x!u8>, tensor<4x!positive>
}

// The codes cover [-5, 122.5].
// CHECK-LABEL: @clip_codes
// CHECK-NEXT: %[[KEPT:.*]] = qkit.clip %arg0 {max = 1.220000e+02
// CHECK-NEXT: return %arg0, %[[KEPT]]
func.func @clip_codes(%x: tensor<4x!u8>) -> (tensor<4x!u8>, tensor<4x!u8>) {
  %0 = qkit.clip %x {min = -5.0 : f32, max = 122.5 : f32} : tensor<4x!u8>
  %1 = qkit.clip %x {min = -5.0 : f32, max = 122.0 : f32} : tensor<4x!u8>
  return %0, %1 : tensor<4x!u8>, tensor<4x!u8>
}

// CHECK-LABEL: @clip_floats
// CHECK-NEXT: %[[FINITE:.*]] = qkit.clip %arg0 {max = 3.4028
// CHECK-NEXT: return %arg0, %[[FINITE]]
func.func @clip_floats(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = qkit.clip %x {min = 0xFF800000 : f32, max = 0x7F800000 : f32} : tensor<4xf32>
  %1 = qkit.clip %x {min = 0xFF800000 : f32, max = 0x7F7FFFFF : f32} : tensor<4xf32>
  return %0, %1 : tensor<4xf32>, tensor<4xf32>
}

// Adding +0 turns -0 into +0.
// CHECK-LABEL: @adding_zero_stays
// CHECK: qkit.add
func.func @adding_zero_stays(%x: tensor<4xf32>) -> tensor<4xf32> {
  %zero = qkit.constant dense<0.0> : tensor<4xf32>
  %0 = qkit.add %x, %zero : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// gain = [3, 15] / sqrt([3, 15] + 1) and offset = [3, 15] * (1 - gain).
// CHECK-LABEL: @batch_norm_expands
// CHECK-DAG: %[[GAIN:.*]] = qkit.constant dense<{{..}}1.500000e+00], [3.750000e+00]]>
// CHECK-DAG: %[[OFFSET:.*]] = qkit.constant dense<{{..}}-1.500000e+00], [-4.125000e+01]]>
// CHECK: %[[SCALED:.*]] = qkit.mul %arg0, %[[GAIN]]
// CHECK-NEXT: qkit.add %[[SCALED]], %[[OFFSET]]
func.func @batch_norm_expands(%x: tensor<1x2x5xf32>) -> tensor<1x2x5xf32> {
  %p = qkit.constant dense<[3.0, 15.0]> : tensor<2xf32>
  %0 = qkit.batch_norm %x, %p, %p, %p, %p {epsilon = 1.0 : f32}
      : (tensor<1x2x5xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>)
      -> tensor<1x2x5xf32>
  return %0 : tensor<1x2x5xf32>
}

// CHECK-LABEL: @batch_norm_of_inputs_stays
// CHECK-NEXT: qkit.batch_norm
func.func @batch_norm_of_inputs_stays(%x: tensor<1x2xf32>, %p: tensor<2xf32>) -> tensor<1x2xf32> {
  %0 = qkit.batch_norm %x, %p, %p, %p, %p {epsilon = 1.0 : f32}
      : (tensor<1x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>)
      -> tensor<1x2xf32>
  return %0 : tensor<1x2xf32>
}

// CHECK-LABEL: @minimum_at_the_highest_code
// CHECK: %[[KEPT:.*]] = qkit.minimum %arg0
// CHECK-NEXT: return %arg0, %[[KEPT]]
func.func @minimum_at_the_highest_code(%x: tensor<2x!u8>) -> (tensor<2x!u8>, tensor<2x!u8>) {
  %highest = qkit.constant dense<255> : tensor<2xui8> as tensor<2x!u8>
  %lower = qkit.constant dense<[255, 254]> : tensor<2xui8> as tensor<2x!u8>
  %0 = qkit.minimum %x, %highest : (tensor<2x!u8>, tensor<2x!u8>) -> tensor<2x!u8>
  %1 = qkit.minimum %x, %lower : (tensor<2x!u8>, tensor<2x!u8>) -> tensor<2x!u8>
  return %0, %1 : tensor<2x!u8>, tensor<2x!u8>
}

// CHECK-LABEL: @constant_binarization_is_a_step
// CHECK-DAG: %[[LIMITS:.*]] = qkit.constant dense<{{.}}[5.000000e-01, -1.000000e+00]]>
// CHECK-DAG: %[[SCALE:.*]] = qkit.constant dense<2.000000e+00>
// CHECK-DAG: %[[ZERO:.*]] = qkit.constant dense<0.000000e+00>
// CHECK: qkit.step %arg0, %[[LIMITS]], %[[SCALE]], %[[ZERO]] :
func.func @constant_binarization_is_a_step(%x: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %scale = qkit.constant dense<2.0> : tensor<1xf32>
  %thresholds = qkit.constant dense<[[0.25, -0.5]]> : tensor<1x2xf32>
  %0 = qkit.binarize_activations %x, %scale, %thresholds
      : (tensor<?x2xf32>, tensor<1xf32>, tensor<1x2xf32>) -> tensor<?x2xf32>
  return %0 : tensor<?x2xf32>
}

// CHECK-LABEL: @other_binarizations_stay
// CHECK-COUNT-2: qkit.binarize_activations
func.func @other_binarizations_stay(%x: tensor<2xf32>, %scale: tensor<1xf32>, %y: tensor<2xf64>)
    -> (tensor<2xf32>, tensor<2xf64>) {
  %single = qkit.constant dense<0.5> : tensor<1xf32>
  %double = qkit.constant dense<0.5> : tensor<1xf64>
  %0 = qkit.binarize_activations %x, %scale, %single
      : (tensor<2xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<2xf32>
  %1 = qkit.binarize_activations %y, %double, %double
      : (tensor<2xf64>, tensor<1xf64>, tensor<1xf64>) -> tensor<2xf64>
  return %0, %1 : tensor<2xf32>, tensor<2xf64>
}
