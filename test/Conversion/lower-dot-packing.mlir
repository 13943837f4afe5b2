// LLVM evaluates the packing instructions, so any host checks the order of their lanes.
// RUN: qkit-opt %s --qkit-lower-dot=target=avx512 \
// RUN:   | mlir-opt --convert-vector-to-llvm --convert-to-llvm \
// RUN:   | mlir-translate --mlir-to-llvmir -o %t.ll
// RUN: FileCheck %s --check-prefix=PACKS < %t.ll
// RUN: opt -S -mtriple=x86_64-linux-gnu -O2 %t.ll | FileCheck %s

// PACKS-COUNT-3: call {{.*}}packuswb

// CHECK-LABEL: @lanes_64
// CHECK: ret i1 true
func.func @lanes_64() -> i1 {
  %wide = func.call @values_64() : () -> vector<64xi32>
  %least = arith.constant dense<0> : vector<64xi32>
  %most = arith.constant dense<255> : vector<64xi32>
  %raised = arith.maxsi %wide, %least : vector<64xi32>
  %clamped = arith.minsi %raised, %most : vector<64xi32>
  %codes = arith.trunci %clamped : vector<64xi32> to vector<64xi8>
  %back = arith.extui %codes : vector<64xi8> to vector<64xi32>
  %same = arith.cmpi eq, %back, %clamped : vector<64xi32>
  %all = vector.reduction <and>, %same : vector<64xi1> into i1
  return %all : i1
}

func.func private @values_64() -> vector<64xi32> {
  %values = arith.constant dense<[
    70000, -70000, -20, -15, -10, -5, 0, 5, 10, 15, 20, 25, 30, 35, 40, 45,
    50, 55, 60, 65, 70, 75, 80, 85, 90, 95, 100, 105, 110, 115, 120, 125,
    130, 135, 140, 145, 150, 155, 160, 165, 170, 175, 180, 185, 190, 195, 200, 205,
    210, 215, 220, 225, 230, 235, 240, 245, 250, 255, 260, 265, 270, 275, 280, 285]> : vector<64xi32>
  return %values : vector<64xi32>
}

// CHECK-LABEL: @lanes_48
// CHECK: ret i1 true
func.func @lanes_48() -> i1 {
  %wide = func.call @values_48() : () -> vector<48xi32>
  %least = arith.constant dense<3> : vector<48xi32>
  %most = arith.constant dense<200> : vector<48xi32>
  %raised = arith.maxsi %wide, %least : vector<48xi32>
  %clamped = arith.minsi %raised, %most : vector<48xi32>
  %codes = arith.trunci %clamped : vector<48xi32> to vector<48xi8>
  %back = arith.extui %codes : vector<48xi8> to vector<48xi32>
  %same = arith.cmpi eq, %back, %clamped : vector<48xi32>
  %all = vector.reduction <and>, %same : vector<48xi1> into i1
  return %all : i1
}

func.func private @values_48() -> vector<48xi32> {
  %values = arith.constant dense<[
    70000, -70000, -20, -15, -10, -5, 0, 5, 10, 15, 20, 25, 30, 35, 40, 45,
    50, 55, 60, 65, 70, 75, 80, 85, 90, 95, 100, 105, 110, 115, 120, 125,
    130, 135, 140, 145, 150, 155, 160, 165, 170, 175, 180, 185, 190, 195, 200, 205]> : vector<48xi32>
  return %values : vector<48xi32>
}

// CHECK-LABEL: @lanes_24
// CHECK: ret i1 true
func.func @lanes_24() -> i1 {
  %wide = func.call @values_24() : () -> vector<24xi32>
  %least = arith.constant dense<0> : vector<24xi32>
  %most = arith.constant dense<255> : vector<24xi32>
  %raised = arith.maxsi %wide, %least : vector<24xi32>
  %clamped = arith.minsi %raised, %most : vector<24xi32>
  %codes = arith.trunci %clamped : vector<24xi32> to vector<24xi8>
  %back = arith.extui %codes : vector<24xi8> to vector<24xi32>
  %same = arith.cmpi eq, %back, %clamped : vector<24xi32>
  %all = vector.reduction <and>, %same : vector<24xi1> into i1
  return %all : i1
}

func.func private @values_24() -> vector<24xi32> {
  %values = arith.constant dense<[
    70000, -70000, -12, 2, 16, 30, 44, 58, 72, 86, 100, 114, 128, 142, 156, 170,
    184, 198, 212, 226, 240, 254, 268, 282]> : vector<24xi32>
  return %values : vector<24xi32>
}
