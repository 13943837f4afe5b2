// DEFINE: %{schedule} = qkit-opt %s --qkit-fuse --split-input-file --verify-diagnostics
// RUN: %{schedule} --qkit-schedule=target=cuda | FileCheck %s --check-prefixes=CHECK,ONE
// RUN: %{schedule} '--qkit-schedule=target=cuda batch=100' | FileCheck %s --check-prefixes=CHECK,MANY
// RUN: %{schedule} '--qkit-schedule=target=cuda-sm90 batch=100' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,HOPPER

// One sample fills a GPU of two multiprocessors. From sm_100 on, tensor cores take no bits.
// RUN: %{schedule} --qkit-schedule=target=cuda:sm_86:2 | FileCheck %s --check-prefixes=CHECK,MANY
// RUN: %{schedule} --qkit-schedule=target=cuda:sm_100:148 | FileCheck %s --check-prefix=SPREAD

// A rank picks another schedule.
// RUN: %{schedule} --qkit-schedule=target=cuda > %t.first
// RUN: %{schedule} '--qkit-schedule=target=cuda ranks=0' | diff - %t.first
// RUN: %{schedule} '--qkit-schedule=target=cuda ranks=1' > %t.second
// RUN: not diff %t.first %t.second

!u8 = !quant.uniform<u8:f32, 1.0>
!s8 = !quant.uniform<i8:f32, 1.0>
!s16 = !quant.uniform<i16:f32, 1.0>

// A deep layer of few pixels is split, until a batch fills the GPU. The chunk only bounds memory.
// CHECK-LABEL: @deep
// CHECK-SAME: qkit.chunk = 10485 :
// ONE-NEXT: #qkit.schedule<mma, {{.*}}, splits =
// MANY-NEXT: #qkit.schedule<mma,
// MANY-NOT: splits
// HOPPER: #qkit.schedule<wgmma,
func.func @deep(%x: tensor<?x7x7x512x!u8>) -> tensor<?x5x5x256xf32> {
  %w = qkit.constant dense<127> : tensor<256x3x3x512xi8> as tensor<256x3x3x512x!s8>
  %b = qkit.constant dense<0> : tensor<256xi32>
  %0 = qkit.conv %x, %w, %b
      : (tensor<?x7x7x512x!u8>, tensor<256x3x3x512x!s8>, tensor<256xi32>) -> tensor<?x5x5x256xf32>
  return %0 : tensor<?x5x5x256xf32>
}

// CHECK-LABEL: @binary
// CHECK: #qkit.schedule<bit_mma,
// SPREAD-LABEL: @binary
// SPREAD: #qkit.schedule<spread_mma,
func.func @binary(%x: tensor<1x8xf32>) -> tensor<1x2xi32> {
  %zero = qkit.constant dense<0.0> : tensor<f32>
  %w = qkit.constant dense<true> : tensor<2x8xi1>
  %0 = qkit.pack_bits %x, %zero : (tensor<1x8xf32>, tensor<f32>) -> tensor<1x8xi1>
  %1 = qkit.binary_matmul %0, %w {levels = #qkit.levels<zero_one>}
      : (tensor<1x8xi1>, tensor<2x8xi1>) -> tensor<1x2xi32>
  return %1 : tensor<1x2xi32>
}

// CHECK-LABEL: @other_layers
// CHECK: #qkit.schedule<widened,
// CHECK: #qkit.schedule<long_sums,
// CHECK: #qkit.schedule<word_mma,
// CHECK: #qkit.schedule<thread_taps,
func.func @other_layers(%x: tensor<1x2x!u8>, %wide: tensor<1x2x!s16>,
                                %image: tensor<1x1x1x4x!u8>)
    -> (tensor<1x2xf32>, tensor<1x2xf32>, tensor<1x2xf32>, tensor<1x1x1x4xf32>) {
  %w = qkit.constant dense<1> : tensor<2x2xi8> as tensor<2x2x!s8>
  %beyond_s8 = qkit.constant dense<128> : tensor<2x2xui8> as tensor<2x2x!u8>
  %filters = qkit.constant dense<1> : tensor<4x1x1x1xi8> as tensor<4x1x1x1x!s8>
  %b = qkit.constant dense<0> : tensor<2xi32>
  %huge = qkit.constant dense<2147483647> : tensor<2xi32>
  %four = qkit.constant dense<0> : tensor<4xi32>
  %0 = qkit.matmul %x, %beyond_s8, %b
      : (tensor<1x2x!u8>, tensor<2x2x!u8>, tensor<2xi32>) -> tensor<1x2xf32>
  %1 = qkit.matmul %x, %w, %huge
      : (tensor<1x2x!u8>, tensor<2x2x!s8>, tensor<2xi32>) -> tensor<1x2xf32>
  %2 = qkit.matmul %wide, %w, %b
      : (tensor<1x2x!s16>, tensor<2x2x!s8>, tensor<2xi32>) -> tensor<1x2xf32>
  %3 = qkit.conv %image, %filters, %four {groups = 4}
      : (tensor<1x1x1x4x!u8>, tensor<4x1x1x1x!s8>, tensor<4xi32>) -> tensor<1x1x1x4xf32>
  return %0, %1, %2, %3 : tensor<1x2xf32>, tensor<1x2xf32>, tensor<1x2xf32>, tensor<1x1x1x4xf32>
}

// -----

!s16 = !quant.uniform<i16:f32, 1.0>
!s8 = !quant.uniform<i8:f32, 1.0>

func.func @mma_on_wide_codes(%x: tensor<1x1x!s16>) -> tensor<1x1xf32> {
  %w = qkit.constant dense<1> : tensor<1x1xi8> as tensor<1x1x!s8>
  %b = qkit.constant dense<0> : tensor<1xi32>
  // expected-error @below {{algorithm 'mma' needs an 8-bit input}}
  %0 = qkit.matmul %x, %w, %b {
      qkit.schedule = #qkit.schedule<mma, pixels = 16, vectors = 4,
                                     task_lines = 1, task_tiles = 1, task_blocks = 1>}
      : (tensor<1x1x!s16>, tensor<1x1x!s8>, tensor<1xi32>) -> tensor<1x1xf32>
  return %0 : tensor<1x1xf32>
}

// -----

!u8 = !quant.uniform<u8:f32, 1.0>

func.func @mma_on_wide_weights(%x: tensor<1x1x!u8>) -> tensor<1x1xf32> {
  %w = qkit.constant dense<128> : tensor<1x1xui8> as tensor<1x1x!u8>
  %b = qkit.constant dense<0> : tensor<1xi32>
  // expected-error @below {{algorithm 'mma' needs weights within s8}}
  %0 = qkit.matmul %x, %w, %b {
      qkit.schedule = #qkit.schedule<mma, pixels = 16, vectors = 4,
                                     task_lines = 1, task_tiles = 1, task_blocks = 1>}
      : (tensor<1x1x!u8>, tensor<1x1x!u8>, tensor<1xi32>) -> tensor<1x1xf32>
  return %0 : tensor<1x1xf32>
}

// -----

!u8 = !quant.uniform<u8:f32, 1.0>
!s8 = !quant.uniform<i8:f32, 1.0>

func.func @mma_would_wrap(%x: tensor<1x1x!u8>) -> tensor<1x1xf32> {
  %w = qkit.constant dense<1> : tensor<1x1xi8> as tensor<1x1x!s8>
  %b = qkit.constant dense<2147483647> : tensor<1xi32>
  // expected-error @below {{algorithm 'mma' needs sums that fit 32 bits}}
  %0 = qkit.matmul %x, %w, %b {
      qkit.schedule = #qkit.schedule<mma, pixels = 16, vectors = 4,
                                     task_lines = 1, task_tiles = 1, task_blocks = 1>}
      : (tensor<1x1x!u8>, tensor<1x1x!s8>, tensor<1xi32>) -> tensor<1x1xf32>
  return %0 : tensor<1x1xf32>
}
