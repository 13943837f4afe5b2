// RUN: qkit-opt %s --qkit-infer-alignment | FileCheck %s

module attributes {gpu.container_module} {
  gpu.module @kernels {
    // CHECK-LABEL: gpu.func @arithmetic(
    gpu.func @arithmetic(%base: !llvm.ptr, %any: i64) kernel {
      %c3 = arith.constant 3 : i64
      %c4 = arith.constant 4 : i64
      %c24 = arith.constant 24 : i64
      %c64 = arith.constant 64 : i64
      // CHECK: llvm.load %arg0 {alignment = 16 : i64} : !llvm.ptr -> vector<32xi8>
      %aligned = llvm.load %base : !llvm.ptr -> vector<32xi8>
      // LLVM would widen a load that is more aligned than it is long.
      // CHECK: llvm.load {{.*}} {alignment = 4 : i64}
      %short = llvm.load %base : !llvm.ptr -> vector<3xf32>
      // CHECK: llvm.store
      // CHECK-SAME: {alignment = 2 : i64}
      %0 = llvm.getelementptr %base[6] : (!llvm.ptr) -> !llvm.ptr, i8
      llvm.store %aligned, %0 : vector<32xi8>, !llvm.ptr
      // CHECK: llvm.store
      // CHECK-SAME: {alignment = 1 : i64}
      %1 = llvm.getelementptr %base[%any] : (!llvm.ptr, i64) -> !llvm.ptr, i8
      llvm.store %aligned, %1 : vector<32xi8>, !llvm.ptr
      // CHECK: llvm.store
      // CHECK-SAME: {alignment = 8 : i64}
      %product = arith.muli %any, %c24 : i64
      %2 = llvm.getelementptr %base[%product] : (!llvm.ptr, i64) -> !llvm.ptr, i8
      llvm.store %aligned, %2 : vector<32xi8>, !llvm.ptr
      // CHECK: llvm.store
      // CHECK-SAME: {alignment = 2 : i64}
      %quarter = arith.divui %product, %c4 : i64
      %3 = llvm.getelementptr %base[%quarter] : (!llvm.ptr, i64) -> !llvm.ptr, i8
      llvm.store %aligned, %3 : vector<32xi8>, !llvm.ptr
      // A quotient that may have been rounded proves nothing.
      // CHECK: llvm.store
      // CHECK-SAME: {alignment = 1 : i64}
      %multiple = arith.muli %any, %c64 : i64
      %third = arith.divui %multiple, %c3 : i64
      %4 = llvm.getelementptr %base[%third] : (!llvm.ptr, i64) -> !llvm.ptr, i8
      llvm.store %aligned, %4 : vector<32xi8>, !llvm.ptr
      // CHECK: llvm.store
      // CHECK-SAME: {alignment = 4 : i64}
      scf.for %i = %c4 to %any step %c64 : i64 {
        %5 = llvm.getelementptr %base[%i] : (!llvm.ptr, i64) -> !llvm.ptr, i8
        llvm.store %aligned, %5 : vector<32xi8>, !llvm.ptr
      }
      // Nor is anything known of an address that was read from memory.
      // CHECK: llvm.store
      // CHECK-SAME: {alignment = 1 : i64}
      %6 = llvm.load %base : !llvm.ptr -> !llvm.ptr
      llvm.store %aligned, %6 : vector<32xi8>, !llvm.ptr
      gpu.return
    }

    // The least aligned launch counts, though it is neither the first nor the last.
    // CHECK-LABEL: gpu.func @shared(
    // CHECK-NEXT: llvm.load {{.*}} {alignment = 4 : i64}
    gpu.func @shared(%address: !llvm.ptr) kernel {
      %0 = llvm.load %address : !llvm.ptr -> vector<32xi8>
      gpu.return
    }
  }

  func.func @qkit_main(%memory: !llvm.ptr, %any: i64) {
    %1 = arith.constant 1 : i64
    %later = llvm.getelementptr %memory[20] : (!llvm.ptr) -> !llvm.ptr, i8
    gpu.launch_func @kernels::@arithmetic blocks in (%1, %1, %1) threads in (%1, %1, %1) : i64
        args(%memory : !llvm.ptr, %any : i64)
    gpu.launch_func @kernels::@shared blocks in (%1, %1, %1) threads in (%1, %1, %1) : i64
        args(%memory : !llvm.ptr)
    gpu.launch_func @kernels::@shared blocks in (%1, %1, %1) threads in (%1, %1, %1) : i64
        args(%later : !llvm.ptr)
    gpu.launch_func @kernels::@shared blocks in (%1, %1, %1) threads in (%1, %1, %1) : i64
        args(%memory : !llvm.ptr)
    return
  }
}
