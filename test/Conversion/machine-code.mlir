// DEFINE: %{llc} = llc -mtriple=x86_64-linux-gnu -relocation-model=pic
// RUN: qkit-opt %s --qkit-to-llvm=target=avx2 | mlir-translate --mlir-to-llvmir -o %t.avx2.ll
// RUN: qkit-opt %s --qkit-to-llvm=target=generic | mlir-translate --mlir-to-llvmir -o %t.generic.ll

// RUN: %{llc} -mattr=+avx2,+fma < %t.avx2.ll | FileCheck %s --check-prefix=AVX2
// AVX2-LABEL: conv_{{[0-9]+}}:
// AVX2: vpmaddubsw {{.*}}%ymm
// AVX2: vpmaddwd {{.*}}%ymm
// AVX2-LABEL: matmul_{{[0-9]+}}:
// AVX2: vfmadd{{.*}}%ymm

// Nothing lets LLVM fuse a product into a sum, even on a machine that could.
// RUN: FileCheck %s < %t.generic.ll --check-prefix=IR --implicit-check-not=fmuladd \
// RUN:   '--implicit-check-not={{ (contract|fast|reassoc|arcp|nnan|ninf|nsz|afn) }}'
// RUN: %{llc} -mattr=+fma < %t.generic.ll | FileCheck %s --check-prefix=UNFUSED
// IR: call <4 x float> @llvm.fma.v4f32
// UNFUSED-LABEL: {{^}}mul_{{[0-9]+}}:
// UNFUSED-NOT: vfm
// UNFUSED: vmulps
// UNFUSED-NOT: vfm
// UNFUSED-LABEL: qkit_main:

// An object needs nothing but what the runtime supplies.
// DEFINE: %{symbols} = llvm-nm --undefined-only --just-symbol-name - \
// DEFINE:   | sed -e '/^fmaf$/d' \
// DEFINE:   | FileCheck %s --check-prefix=SYMBOLS --match-full-lines '--implicit-check-not={{.}}'
// RUN: %{llc} -filetype=obj -mattr=+avx2,+fma < %t.avx2.ll | %{symbols}
// RUN: %{llc} -filetype=obj < %t.generic.ll | %{symbols}
// SYMBOLS: qkitLaunch

!u8 = !quant.uniform<u8:f32, 0.5:3>
!s8 = !quant.uniform<i8:f32, 0.25>

func.func @model(%x: tensor<?x4x4x8xf32>) -> (tensor<?x1x1x8xf32>, tensor<?x4x4x8xf32>) {
  %filters = qkit.constant dense<1> : tensor<8x3x3x8xi8> as tensor<8x3x3x8x!s8>
  %sums = qkit.constant dense<0> : tensor<8xi32>
  %matrix = qkit.constant dense<1.0> : tensor<8x8xf32>
  %bias = qkit.constant dense<0.5> : tensor<8xf32>
  %0 = qkit.quantize %x : tensor<?x4x4x8xf32> to tensor<?x4x4x8x!u8>
  %1 = qkit.conv %0, %filters, %sums {pads = array<i64: 1, 1, 1, 1>}
      : (tensor<?x4x4x8x!u8>, tensor<8x3x3x8x!s8>, tensor<8xi32>) -> tensor<?x4x4x8x!u8>
  %2 = qkit.avg_pool %1 {kernel = array<i64: 3, 3>} : (tensor<?x4x4x8x!u8>) -> tensor<?x2x2x8xf32>
  %3 = qkit.max_pool %2 : (tensor<?x2x2x8xf32>) -> tensor<?x1x1x8xf32>
  %4 = qkit.matmul %3, %matrix, %bias
      : (tensor<?x1x1x8xf32>, tensor<8x8xf32>, tensor<8xf32>) -> tensor<?x1x1x8xf32>
  %5 = qkit.softmax %4 {axis = 3} : (tensor<?x1x1x8xf32>) -> tensor<?x1x1x8xf32>
  %6 = qkit.mul %x, %x : (tensor<?x4x4x8xf32>, tensor<?x4x4x8xf32>) -> tensor<?x4x4x8xf32>
  %7 = qkit.add %6, %x : (tensor<?x4x4x8xf32>, tensor<?x4x4x8xf32>) -> tensor<?x4x4x8xf32>
  return %5, %7 : tensor<?x1x1x8xf32>, tensor<?x4x4x8xf32>
}
