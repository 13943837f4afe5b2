// RUN: qkit-opt %s --qkit-lower-launches --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=gpu.launch_func

// The runtime knows a kernel by the address of its name, so there is one for both launches.
// CHECK: llvm.mlir.global private constant @fill_name("fill\00")
// CHECK-NOT: llvm.mlir.global
// CHECK: func.func @qkit_main(%[[RECORDING:.*]]: !llvm.ptr, %[[DATA:.*]]: !llvm.ptr, %[[BLOCKS:.*]]: i64)
// CHECK-DAG: %[[THREADS:.*]] = arith.constant 128 : i64
// CHECK-DAG: %[[BYTES:.*]] = arith.constant 512 : i32
// CHECK-DAG: llvm.store %[[DATA]]
// CHECK-DAG: %[[NAME:.*]] = llvm.mlir.addressof @fill_name
// CHECK: call @qkitCudaEnqueue(%[[RECORDING]], %[[NAME]], %[[BLOCKS]], %[[THREADS]], %[[BYTES]],
// CHECK: llvm.mlir.addressof @fill_name
// CHECK: call @qkitCudaEnqueue(
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @fill(%data: !llvm.ptr) kernel {
      gpu.return
    }
  }
  func.func @qkit_main(%recording: !llvm.ptr, %data: !llvm.ptr, %blocks: i64) {
    %1 = arith.constant 1 : i64
    %threads = arith.constant 128 : i64
    %bytes = arith.constant 512 : i32
    gpu.launch_func @kernels::@fill blocks in (%blocks, %1, %1) threads in (%threads, %1, %1) : i64
        dynamic_shared_memory_size %bytes args(%data : !llvm.ptr)
    gpu.launch_func @kernels::@fill blocks in (%1, %1, %1) threads in (%1, %1, %1) : i64
        dynamic_shared_memory_size %bytes args(%data : !llvm.ptr)
    return
  }
}

// -----

module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @idle() kernel {
      gpu.return
    }
  }
  func.func @qkit_main(%recording: !llvm.ptr, %rows: i64, %bytes: i32) {
    %1 = arith.constant 1 : i64
    // expected-error @below {{is not a launch that convert-qkit-to-gpu makes}}
    gpu.launch_func @kernels::@idle blocks in (%1, %rows, %1) threads in (%1, %1, %1) : i64
        dynamic_shared_memory_size %bytes
    return
  }
}
