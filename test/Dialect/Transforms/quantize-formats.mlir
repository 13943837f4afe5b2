// DEFINE: %{opt} = qkit-opt %s --mlir-print-local-scope
// RUN: %{opt} --qkit-quantize | FileCheck %s --implicit-check-not=bits
// RUN: %{opt} --qkit-quantize=power-of-two | FileCheck %s --check-prefix=POWER

!row = tensor<1x2xf32>
!matrix = tensor<2x2xf32>
!bias = tensor<2xf32>
// 65535 steps of 1/64, with zero at the 64th.
#range = #qkit.range<-1.0, 1022.984375>

// 3 / 127 rounds up to 1/32, and the pairs' 200 / 127 and 127 / 127 to 2 and 1.
// POWER-LABEL: @narrow
// POWER: qkit.quantize %arg0 {{.*}}<i8:f32, 3.125000e-02>
// POWER: qkit.quantize {{.*}}<i8<-127:127>:f32:1, {2.000000e+00,1.000000e+00}>
func.func @narrow(%x: !row {qkit.range = #qkit.range<-1.0, 3.0>}) -> !row {
  %w = qkit.constant dense<[[100.0, 127.0], [100.0, 0.0]]> : !matrix
  %b = qkit.constant dense<0.0> : !bias
  %0 = qkit.matmul %x, %w, %b : (!row, !matrix, !bias) -> !row
  return %0 : !row
}

// The weights of a 16-bit input need not be pair-safe.
// CHECK-LABEL: @wide_input
// CHECK: qkit.quantize %arg0 {{.*}}<i16:f32, 1.562500e-02:-32704>
// CHECK: qkit.quantize {{.*}}<i8<-127:127>:f32:1, {1.000000e+00,1.000000e+00}>
// POWER-LABEL: @wide_input
// POWER: qkit.quantize %arg0 {{.*}}<i16:f32, 3.125000e-02>
func.func @wide_input(%x: !row {qkit.bits = 16, qkit.range = #range}) -> !row {
  %w = qkit.constant dense<127.0> : !matrix
  %b = qkit.constant dense<0.0> : !bias
  %0 = qkit.matmul %x, %w, %b : (!row, !matrix, !bias) -> !row
  return %0 : !row
}

// CHECK-LABEL: @wide_weights
// CHECK: qkit.quantize %arg0 {{.*}}<u8:f32,
// CHECK: qkit.quantize {{.*}}<i16<-32767:32767>:f32:1, {1.000000e+00,1.000000e+00}>
func.func @wide_weights(%x: !row {qkit.range = #range}) -> !row {
  %w = qkit.constant dense<32767.0> : !matrix
  %b = qkit.constant dense<0.0> : !bias
  %0 = qkit.matmul %x, %w, %b {qkit.weight_bits = 16} : (!row, !matrix, !bias) -> !row
  return %0 : !row
}

// CHECK-LABEL: @float_weights
// CHECK-NOT: qkit.quantize
func.func @float_weights(%x: !row {qkit.range = #range}) -> !row {
  %w = qkit.constant dense<1.0> : !matrix
  %b = qkit.constant dense<0.0> : !bias
  %0 = qkit.matmul %x, %w, %b {qkit.weight_bits = 32} : (!row, !matrix, !bias) -> !row
  return %0 : !row
}
