// RUN: qkit-opt %s --qkit-lower-gpu-ops | FileCheck %s

// CHECK: gpu.module @kernels
// CHECK-NEXT: llvm.func @ids(
// CHECK-SAME: nvvm.kernel, nvvm.maxntid = array<i32: 64, 1, 1>
// CHECK: nvvm.read.ptx.sreg.tid.x
// CHECK: nvvm.read.ptx.sreg.ctaid.x
// CHECK: nvvm.barrier
// CHECK-NEXT: llvm.return
gpu.module @kernels {
  gpu.func @ids() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %0 = gpu.thread_id x
    %1 = gpu.block_id x
    gpu.barrier
    gpu.return
  }
}
