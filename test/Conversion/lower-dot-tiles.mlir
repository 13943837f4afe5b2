// The numbers here follow Intel's descriptions of LDTILECFG and TDPBUSD.
// RUN: qkit-opt %s --qkit-lower-dot=target=amx --canonicalize --cse | FileCheck %s
// RUN: qkit-opt %s --qkit-lower-dot=target=avx512-vnni \
// RUN:   | FileCheck %s --check-prefix=LOOPS --implicit-check-not=tile --implicit-check-not=qkit.

// CHECK-LABEL: @product
// CHECK-SAME: (%[[SUMS:arg0]]: !llvm.ptr, %[[INPUTS:arg1]]: !llvm.ptr, %[[WEIGHTS:arg2]]: !llvm.ptr)

// Palette 1. From byte 16, the bytes of each register's rows, and from byte 48, their number. All
// else must be 0.
// CHECK-DAG: %[[SHAPES:.*]] = arith.constant dense<[1, {{(0, ){15}(64, 0, ){4}(24, 0, ){2}(64, 0, ){2}(0, ){16}(14, ){6}6, 6(, 0){8}]}}> : vector<64xi8>
// CHECK: llvm.store %[[SHAPES]], %[[MEMORY:[0-9]+]]
// CHECK-NEXT: "llvm.x86.ldtilecfg"(%[[MEMORY]])
// CHECK-NEXT: "llvm.x86.tilezero"(%c2_i8)
// CHECK-NEXT: "llvm.x86.tileloadd64"(%c5_i8, %[[INPUTS]], %c48_i64)
// CHECK-NEXT: "llvm.x86.tileloaddt164"(%c6_i8, %[[WEIGHTS]], %c64_i64)

// The second operand is the unsigned one, and the third the signed one.
// CHECK-NEXT: "llvm.x86.tdpbusd"(%c2_i8, %c5_i8, %c6_i8)
// CHECK-NEXT: "llvm.x86.tilestored64"(%c2_i8, %[[SUMS]], %c128_i64)
// CHECK-NEXT: "llvm.x86.tilerelease"()
// CHECK-NEXT: return

// LOOPS-LABEL: @product
// LOOPS: llvm.load {{.*}} -> vector<24xi8>
// LOOPS: "llvm.x86.avx512.vpdpbusd.512"
func.func @product(%sums: !llvm.ptr, %inputs: !llvm.ptr, %weights: !llvm.ptr) {
  qkit.with_tiles rows 14 quads 6 {
    qkit.load_tile 2 stride 0
    qkit.load_tile 5 from %inputs stride 48 : !llvm.ptr
    qkit.load_tile 6 from %weights stride 64 {once} : !llvm.ptr
    qkit.dot_tiles 1, 0
    qkit.store_tile 2 to %sums stride 128 : !llvm.ptr
  }
  return
}
