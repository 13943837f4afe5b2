// RUN: qkit-opt %s --qkit-emit-ptx --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=gpu.module --implicit-check-not=fma

// CHECK: gpu.binary @kernels [#gpu.object<#nvvm.target<chip = "sm_90", {{.*}}>, assembly = "
// CHECK-SAME: .version 7.8
// CHECK-SAME: .target sm_90
// CHECK-SAME: .entry square_and_add(
// CHECK-SAME: mul.rn.f32
// CHECK-SAME: add.rn.f32
gpu.module @kernels [#nvvm.target<chip = "sm_90", features = "+ptx78">] {
  llvm.func @square_and_add(%address: !llvm.ptr) attributes {nvvm.kernel} {
    %0 = llvm.load %address : !llvm.ptr -> f32
    %1 = llvm.fmul %0, %0 : f32
    %2 = llvm.fadd %1, %0 : f32
    llvm.store %2, %address : f32, !llvm.ptr
    llvm.return
  }
}

// -----

// expected-error @below {{expects an #nvvm.target}}
gpu.module @no_target {
}

// -----

// expected-error @below {{has no exact instruction for llvm.sin.f32}}
gpu.module @inexact [#nvvm.target<chip = "sm_80">] {
  llvm.func @sine(%x: f32) -> f32 {
    %0 = llvm.intr.sin(%x) : (f32) -> f32
    llvm.return %0 : f32
  }
}
