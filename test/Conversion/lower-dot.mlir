// RUN: qkit-opt %s --qkit-lower-dot=target=avx2 | FileCheck %s --check-prefixes=CHECK,AVX2
// RUN: qkit-opt %s --qkit-lower-dot=target=generic \
// RUN:   | FileCheck %s --check-prefixes=CHECK,GENERIC --implicit-check-not=llvm.
// RUN: not qkit-opt %s --qkit-lower-dot=target=z80 2>&1 | FileCheck %s --check-prefix=Z80

// Z80: error: unknown target 'z80'

// CHECK-LABEL: @bytes
// AVX2-NEXT: %[[PAIRS:.*]] = llvm.call_intrinsic "llvm.x86.avx2.pmadd.ub.sw"(%arg1, %arg2)
// AVX2-NEXT: %[[ONES:.*]] = arith.constant dense<1> : vector<16xi16>
// AVX2-NEXT: llvm.call_intrinsic "llvm.x86.avx2.pmadd.wd"(%[[PAIRS]], %[[ONES]])
// GENERIC-NEXT: arith.extui %arg1
// GENERIC-NEXT: arith.extsi %arg2
// GENERIC-NEXT: arith.muli {{.*}} : vector<32xi32>
// CHECK: %[[SUMS:.*]] = arith.addi %arg0, {{.*}} : vector<8xi32>
// CHECK-NEXT: return %[[SUMS]]
func.func @bytes(%sums: vector<8xi32>, %x: vector<32xi8>, %w: vector<32xi8>) -> vector<8xi32> {
  %0 = qkit.dot %sums, %x, %w {pair_safe} : vector<8xi32>, vector<32xi8>
  return %0 : vector<8xi32>
}

// AVX2's instruction would saturate on the first of these, and misread the second.
// CHECK-LABEL: @other_bytes
// CHECK-NEXT: arith.extui %arg1
// CHECK-NEXT: arith.extsi %arg2
// CHECK-NOT: llvm.
// CHECK: arith.extsi %arg1
// CHECK-NEXT: arith.extsi %arg2
// CHECK-NOT: llvm.
// CHECK: return
func.func @other_bytes(%sums: vector<8xi32>, %x: vector<32xi8>, %w: vector<32xi8>)
    -> vector<8xi32> {
  %0 = qkit.dot %sums, %x, %w : vector<8xi32>, vector<32xi8>
  %1 = qkit.dot %0, %x, %w {pair_safe, signed_lhs} : vector<8xi32>, vector<32xi8>
  return %1 : vector<8xi32>
}

// CHECK-LABEL: @short_sums
// AVX2-NEXT: %[[PAIRS:.*]] = llvm.call_intrinsic "llvm.x86.avx2.pmadd.ub.sw"(%arg1, %arg2)
// GENERIC: arith.muli {{.*}} : vector<32xi16>
// GENERIC: %[[PAIRS:.*]] = arith.addi
// CHECK-NEXT: arith.addi %arg0, %[[PAIRS]] : vector<16xi16>
func.func @short_sums(%sums: vector<16xi16>, %x: vector<32xi8>, %w: vector<32xi8>)
    -> vector<16xi16> {
  %0 = qkit.dot %sums, %x, %w {pair_safe} : vector<16xi16>, vector<32xi8>
  return %0 : vector<16xi16>
}

// CHECK-LABEL: @words
// AVX2-NEXT: llvm.call_intrinsic "llvm.x86.avx2.pmadd.wd"(%arg1, %arg2)
// GENERIC-NEXT: arith.extsi %arg1
// CHECK: arith.addi %arg0
func.func @words(%sums: vector<8xi32>, %x: vector<16xi16>, %w: vector<16xi16>) -> vector<8xi32> {
  %0 = qkit.dot %sums, %x, %w : vector<8xi32>, vector<16xi16>
  return %0 : vector<8xi32>
}

// CHECK-LABEL: @no_instruction_of_this_width
// CHECK: %[[TERMS:.*]] = arith.muli
// CHECK-NEXT: %[[EVEN:.*]] = vector.shuffle %[[TERMS]], %[[TERMS]] [0, 2]
// CHECK-NEXT: %[[ODD:.*]] = vector.shuffle %[[TERMS]], %[[TERMS]] [1, 3]
// CHECK-NEXT: arith.addi %[[EVEN]], %[[ODD]]
func.func @no_instruction_of_this_width(%sums: vector<2xi32>, %x: vector<4xi16>) -> vector<2xi32> {
  %0 = qkit.dot %sums, %x, %x : vector<2xi32>, vector<4xi16>
  return %0 : vector<2xi32>
}

// The instruction looks up each half of a vector in its own half of the table.
// CHECK-LABEL: @lookup
// AVX2-NEXT: %[[TWICE:.*]] = vector.shuffle %arg0, %arg0
// AVX2-NEXT: llvm.call_intrinsic "llvm.x86.avx2.pshuf.b"(%[[TWICE]], %arg1)
// GENERIC-COUNT-16: arith.select
// CHECK-NEXT: return
func.func @lookup(%table: vector<16xi8>, %indices: vector<32xi8>) -> vector<32xi8> {
  %0 = qkit.lookup %table, %indices : vector<16xi8>, vector<32xi8>
  return %0 : vector<32xi8>
}
