// RUN: qkit-opt %s --qkit-fold-addresses --canonicalize --cse | FileCheck %s

gpu.module @kernels {
  // CHECK-LABEL: @neighbours_differ_by_a_constant
  // CHECK: %[[FIRST:.*]] = llvm.getelementptr
  // CHECK: llvm.load %[[FIRST]]
  // CHECK-NEXT: %[[SECOND:.*]] = llvm.getelementptr {{.*}}%[[FIRST]][48]
  // CHECK-NEXT: llvm.store %{{.*}}, %[[SECOND]]
  gpu.func @neighbours_differ_by_a_constant(%data: !llvm.ptr, %i: i64) kernel {
    %c3 = arith.constant 3 : i64
    %c16 = arith.constant 16 : i64
    %later = arith.addi %i, %c3 : i64
    %from = arith.muli %i, %c16 : i64
    %to = arith.muli %later, %c16 : i64
    %source = llvm.getelementptr %data[%from] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %value = llvm.load %source : !llvm.ptr -> i32
    %target = llvm.getelementptr %data[%to] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    llvm.store %value, %target : i32, !llvm.ptr
    gpu.return
  }

  // CHECK-LABEL: @a_remainder_joins_its_quotient
  // CHECK-NOT: arith.{{div|rem}}
  // CHECK: gpu.return
  gpu.func @a_remainder_joins_its_quotient(%data: !llvm.ptr, %i: i64) kernel {
    %c7 = arith.constant 7 : i64
    %c16 = arith.constant 16 : i64
    %c112 = arith.constant 112 : i64
    %row = arith.divui %i, %c7 : i64
    %column = arith.remui %i, %c7 : i64
    %down = arith.muli %row, %c112 : i64
    %across = arith.muli %column, %c16 : i64
    %offset = arith.addi %down, %across : i64
    %address = llvm.getelementptr %data[%offset] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    llvm.store %i, %address : i64, !llvm.ptr
    gpu.return
  }
}
