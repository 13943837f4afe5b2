// The numbers here follow Intel's descriptions of LDTILECFG and TDPBUSD.
// RUN: qkit-opt %s --qkit-lower-dot=target=amx --canonicalize --cse | FileCheck %s
// RUN: qkit-opt %s --qkit-lower-dot=target=avx512-vnni \
// RUN:   | FileCheck %s --check-prefix=LOOPS --implicit-check-not=tile --implicit-check-not=qkit.

// CHECK-LABEL: @lone
// CHECK-SAME: (%[[SUMS:arg0]]: !llvm.ptr, %[[FIRST:arg1]]: !llvm.ptr, %[[SECOND:arg2]]: !llvm.ptr,
// CHECK-SAME: %[[OFFSETS:arg3]]: !llvm.ptr, %[[WEIGHTS:arg4]]: !llvm.ptr,

// Palette 1. From byte 16, eight rows of 64 bytes. From byte 48, six registers of 14 rows, and the
// weights' two of 16. All else must be 0.
// CHECK-DAG: %[[SHAPES:.*]] = arith.constant dense<[1, {{(0, ){15}(64, 0, ){8}(0, ){16}(14, ){6}16, 16(, 0){8}]}}> : vector<64xi8>
// CHECK: llvm.store %[[SHAPES]], %[[MEMORY:[0-9]+]]
// CHECK-NEXT: "llvm.x86.ldtilecfg"(%[[MEMORY]])
// CHECK-NEXT: scf.for
// CHECK-NEXT: "llvm.x86.tilezero"(%c0_i8)
// CHECK-NEXT: "llvm.x86.tilezero"(%c1_i8)
// CHECK-NEXT: "llvm.x86.tilezero"(%c2_i8)
// CHECK-NEXT: "llvm.x86.tilezero"(%c3_i8)
// CHECK-NEXT: scf.for {{.*}} = %c0_i64 to %c9_i64 step %c1_i64
// CHECK: "llvm.x86.tileloadd64"(%c6_i8, %{{.*}}, %c128_i64)
// CHECK: "llvm.x86.tileloadd64"(%c7_i8, %{{.*}}, %c128_i64)

// The second operand is the unsigned one, and the third the signed one.
// CHECK-NEXT: %[[STRIP:.*]] = llvm.getelementptr {{.*}}%[[FIRST]][%[[OFFSET:.*]]]
// CHECK-NEXT: "llvm.x86.tileloadd64"(%c4_i8, %[[STRIP]], %c48_i64)
// CHECK-NEXT: "llvm.x86.tdpbusd"(%c0_i8, %c4_i8, %c6_i8)
// CHECK-NEXT: "llvm.x86.tdpbusd"(%c1_i8, %c4_i8, %c7_i8)
// CHECK-NEXT: %[[STRIP:.*]] = llvm.getelementptr {{.*}}%[[SECOND]][%[[OFFSET]]]
// CHECK-NEXT: "llvm.x86.tileloadd64"(%c5_i8, %[[STRIP]], %c48_i64)
// CHECK-NEXT: "llvm.x86.tdpbusd"(%c2_i8, %c5_i8, %c6_i8)
// CHECK-NEXT: "llvm.x86.tdpbusd"(%c3_i8, %c5_i8, %c7_i8)
// CHECK-NEXT: }

// The second strip's sums start after 14 rows of 128 bytes.
// CHECK-NEXT: "llvm.x86.tilestored64"(%c0_i8, %[[SUMS]], %c128_i64)
// CHECK-NEXT: %[[AT:.*]] = llvm.getelementptr {{.*}}%[[SUMS]][64]
// CHECK-NEXT: "llvm.x86.tilestored64"(%c1_i8, %[[AT]], %c128_i64)
// CHECK-NEXT: %[[AT:.*]] = llvm.getelementptr {{.*}}%[[SUMS]][1792]
// CHECK-NEXT: "llvm.x86.tilestored64"(%c2_i8, %[[AT]], %c128_i64)
// CHECK-NEXT: %[[AT:.*]] = llvm.getelementptr {{.*}}%[[SUMS]][1856]
// CHECK-NEXT: "llvm.x86.tilestored64"(%c3_i8, %[[AT]], %c128_i64)
// CHECK-NEXT: }
// CHECK-NEXT: "llvm.x86.tilerelease"()
// CHECK-NEXT: return

// LOOPS-LABEL: @lone
// LOOPS: arith.extui
// LOOPS: llvm.store {{.*}} : vector<32xi32>
func.func @lone(%sums: !llvm.ptr, %first: !llvm.ptr, %second: !llvm.ptr, %offsets: !llvm.ptr,
                %weights: !llvm.ptr, %from: i64, %to: i64, %step: i64) {
  scf.for %i = %from to %to step %step : i64 {
    qkit.dot_tiles %sums, %first, %second, %offsets, %weights
        {rows = 14, steps = 9, stride = 48} : !llvm.ptr
  }
  return
}

// Each of several has shapes of its own.
// CHECK-LABEL: @several
// CHECK-DAG: %[[ONE:.*]] = arith.constant dense<[{{.*}}0, {{(1, ){6} *}}16, 16, 0,
// CHECK-DAG: %[[SIXTEEN:.*]] = arith.constant dense<[{{.*}}0, {{(16, ){8} *}}0,
// CHECK: llvm.store %[[ONE]]
// CHECK-NEXT: ldtilecfg
// CHECK: tilerelease
// CHECK: llvm.store %[[SIXTEEN]]
// CHECK-NEXT: ldtilecfg
// CHECK: tilerelease
func.func @several(%p: !llvm.ptr) {
  qkit.dot_tiles %p, %p, %p, %p, %p {rows = 1, steps = 2, stride = 64} : !llvm.ptr
  qkit.dot_tiles %p, %p, %p, %p, %p {rows = 16, steps = 2, stride = 64} : !llvm.ptr
  return
}
