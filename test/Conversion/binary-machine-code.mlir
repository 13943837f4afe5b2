// DEFINE: %{target} =
// DEFINE: %{machine} =
// DEFINE: %{llc} = llc %{machine} -relocation-model=pic < %t.ll
// DEFINE: %{test} = qkit-opt %s --qkit-to-llvm=target=%{target} \
// DEFINE:     | mlir-translate --mlir-to-llvmir -o %t.ll \
// DEFINE:   && %{llc} | FileCheck %s --check-prefixes=CHECK,%{target} \
// DEFINE:   && %{llc} -filetype=obj | llvm-nm --undefined-only --just-symbol-name - \
// DEFINE:     | FileCheck %s --check-prefix=SYMBOLS --match-full-lines '--implicit-check-not={{.}}'

// CHECK-LABEL: {{^}}binary_conv_{{[0-9]+}}:

// REDEFINE: %{target} = avx2
// REDEFINE: %{machine} = -mtriple=x86_64-linux-gnu -mattr=+avx2,+fma
// RUN: %{test}
// avx2: vpshufb {{.*}}%ymm

// REDEFINE: %{target} = avx512-vnni
// REDEFINE: %{machine} = -mtriple=x86_64-linux-gnu -mattr=+avx512bw,+avx512vnni,+avx512vpopcntdq
// RUN: %{test}
// avx512-vnni: vpopcntd {{.*}}%zmm

// REDEFINE: %{target} = neon-dot
// REDEFINE: %{machine} = -mtriple=aarch64-linux-gnu -mattr=+dotprod
// RUN: %{test}
// neon-dot: cnt v{{[0-9]+}}.16b

// CHECK-LABEL: {{^}}qkit_main:

// An object needs nothing but what the runtime supplies.
// SYMBOLS: qkitLaunch

func.func @model(%x: tensor<?x4x4x64xf32>) -> tensor<?x4x4x64xf32> {
  %zero = qkit.constant dense<0.0> : tensor<f32>
  %w = qkit.constant dense<true> : tensor<64x3x3x64xi1>
  %0 = qkit.pack_bits %x, %zero : (tensor<?x4x4x64xf32>, tensor<f32>) -> tensor<?x4x4x64xi1>
  %1 = qkit.binary_conv %0, %w
      {levels = #qkit.levels<plus_minus_one>, pads = array<i64: 1, 1, 1, 1>}
      : (tensor<?x4x4x64xi1>, tensor<64x3x3x64xi1>) -> tensor<?x4x4x64xf32>
  return %1 : tensor<?x4x4x64xf32>
}
