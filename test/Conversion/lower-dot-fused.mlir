// Targets that multiply and add in one instruction use it only at its own width and signedness.
// DEFINE: %{check} = FileCheck %s --implicit-check-not=llvm.x86 --implicit-check-not=llvm.aarch64 \
// DEFINE:   --implicit-check-not=qkit. --check-prefix
// RUN: qkit-opt %s --qkit-lower-dot=target=avx-vnni | %{check} VNNI
// RUN: qkit-opt %s --qkit-lower-dot=target=avx512-vnni | %{check} AVX512
// RUN: qkit-opt %s --qkit-lower-dot=target=amx | %{check} AVX512
// RUN: qkit-opt %s --qkit-lower-dot=target=neon-dot | %{check} DOT
// RUN: qkit-opt %s --qkit-lower-dot=target=neon-i8mm | %{check} I8MM

// I8MM-LABEL: @unsigned_128
// I8MM-NEXT: "llvm.aarch64.neon.usdot"(%arg0, %arg1, %arg2)
func.func @unsigned_128(%sums: vector<4xi32>, %x: vector<16xi8>, %w: vector<16xi8>)
    -> vector<4xi32> {
  %0 = qkit.dot %sums, %x, %w : vector<4xi32>, vector<16xi8>
  return %0 : vector<4xi32>
}

// DOT-LABEL: @signed_128
// DOT-NEXT: "llvm.aarch64.neon.sdot"(%arg0, %arg1, %arg2)
func.func @signed_128(%sums: vector<4xi32>, %x: vector<16xi8>, %w: vector<16xi8>) -> vector<4xi32> {
  %0 = qkit.dot %sums, %x, %w {signed_lhs} : vector<4xi32>, vector<16xi8>
  return %0 : vector<4xi32>
}

// VNNI-LABEL: @unsigned_256
// VNNI-NEXT: "llvm.x86.avx512.vpdpbusd.256"(%arg0, %arg1, %arg2)
func.func @unsigned_256(%sums: vector<8xi32>, %x: vector<32xi8>, %w: vector<32xi8>)
    -> vector<8xi32> {
  %0 = qkit.dot %sums, %x, %w : vector<8xi32>, vector<32xi8>
  return %0 : vector<8xi32>
}

func.func @signed_256(%sums: vector<8xi32>, %x: vector<32xi8>, %w: vector<32xi8>) -> vector<8xi32> {
  %0 = qkit.dot %sums, %x, %w {signed_lhs} : vector<8xi32>, vector<32xi8>
  return %0 : vector<8xi32>
}

// VNNI-LABEL: @words_256
// VNNI-NEXT: "llvm.x86.avx512.vpdpwssd.256"(%arg0, %arg1, %arg2)
func.func @words_256(%sums: vector<8xi32>, %x: vector<16xi16>, %w: vector<16xi16>)
    -> vector<8xi32> {
  %0 = qkit.dot %sums, %x, %w : vector<8xi32>, vector<16xi16>
  return %0 : vector<8xi32>
}

// AVX512-LABEL: @unsigned_512
// AVX512-NEXT: "llvm.x86.avx512.vpdpbusd.512"(%arg0, %arg1, %arg2)
func.func @unsigned_512(%sums: vector<16xi32>, %x: vector<64xi8>, %w: vector<64xi8>)
    -> vector<16xi32> {
  %0 = qkit.dot %sums, %x, %w : vector<16xi32>, vector<64xi8>
  return %0 : vector<16xi32>
}

// AVX512-LABEL: @words_512
// AVX512-NEXT: "llvm.x86.avx512.vpdpwssd.512"(%arg0, %arg1, %arg2)
func.func @words_512(%sums: vector<16xi32>, %x: vector<32xi16>, %w: vector<32xi16>)
    -> vector<16xi32> {
  %0 = qkit.dot %sums, %x, %w : vector<16xi32>, vector<32xi16>
  return %0 : vector<16xi32>
}
