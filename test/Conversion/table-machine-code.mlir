// DEFINE: %{llc} = llc -mtriple=x86_64-linux-gnu -relocation-model=pic
// DEFINE: %{avx2} = %{llc} -mattr=+avx2,+f16c,+fma
// RUN: qkit-opt %s --qkit-to-llvm=target=avx2 | mlir-translate --mlir-to-llvmir -o %t.avx2.ll
// RUN: qkit-opt %s --qkit-to-llvm=target=generic | mlir-translate --mlir-to-llvmir -o %t.generic.ll

// RUN: %{avx2} < %t.avx2.ll | FileCheck %s
// CHECK-LABEL: sparse_lengths_reduce_{{[0-9]+}}:
// CHECK-DAG: prefetch
// CHECK-DAG: vcvtph2ps
// CHECK-DAG: vfmadd{{.*}}%ymm
// CHECK-LABEL: qkit_main:

// An object needs nothing but what the runtime supplies. Only baseline x86-64 needs its helpers.
// DEFINE: %{symbols} = llvm-nm --undefined-only --just-symbol-name -
// DEFINE: %{says} = FileCheck %s --check-prefix=SYMBOLS --match-full-lines '--implicit-check-not={{.}}'
// RUN: %{avx2} -filetype=obj < %t.avx2.ll | %{symbols} | %{says}
// RUN: %{llc} -filetype=obj < %t.generic.ll | %{symbols} \
// RUN:   | sed -E '/^(fmaf|__extendhfsf2|__truncsfhf2)$/d' | %{says}
// SYMBOLS: qkitLaunch
// SYMBOLS: qkitLocateBags
// SYMBOLS: qkitReport

func.func @model(%x: tensor<9x19xf16>, %indices: tensor<?xi64>, %lengths: tensor<3xi32>)
    -> (tensor<9x19xf16>, tensor<3x19xf32>) {
  %0 = qkit.rowwise_quantize %x {bits = 4} : (tensor<9x19xf16>) -> tensor<9x14xui8>
  %1 = qkit.rowwise_dequantize %0 {bits = 4, width = 19} : (tensor<9x14xui8>) -> tensor<9x19xf16>
  %2 = qkit.sparse_lengths_reduce %0, %indices, %lengths {bits = 4, width = 19}
      : (tensor<9x14xui8>, tensor<?xi64>, tensor<3xi32>) -> tensor<3x19xf32>
  return %1, %2 : tensor<9x19xf16>, tensor<3x19xf32>
}
