// One line goes from a graph with statistics to the LLVM dialect.
// RUN: qkit-opt %s --qkit-prepare --qkit-to-int8 --qkit-to-llvm=target=avx2 -o %t.llvm.mlir
// RUN: mlir-translate --mlir-to-llvmir %t.llvm.mlir | FileCheck %s --check-prefix=LLVM

// The stages give the same, with text between them.
// RUN: qkit-opt %s --qkit-prepare --mlir-print-debuginfo -o %t.float.mlir
// RUN: qkit-opt %t.float.mlir --qkit-to-int8 --mlir-print-debuginfo -o %t.int8.mlir
// RUN: qkit-opt %t.int8.mlir --qkit-to-kernels=target=avx2 -o %t.kernels.mlir
// RUN: qkit-opt %t.kernels.mlir --qkit-kernels-to-llvm=target=avx2 | diff - %t.llvm.mlir
// RUN: FileCheck %s < %t.float.mlir --check-prefix=FLOAT --implicit-check-not=nchw
// RUN: FileCheck %s < %t.int8.mlir --check-prefix=INT8
// RUN: FileCheck %s < %t.kernels.mlir --check-prefix=KERNELS --implicit-check-not=qkit.kernel

// RUN: qkit-run %t.float.mlir --input 3x3x4x4 --check | FileCheck %s --check-prefix=RESULT
// RUN: qkit-run %t.int8.mlir --input 3x3x4x4 --check | FileCheck %s --check-prefix=RESULT

// Other options take the passes one by one.
// RUN: qkit-opt %t.float.mlir --qkit-clip-ranges \
// RUN:   '--qkit-quantize=per-channel=false exclude=softmax,matmul' \
// RUN:   --qkit-fold-constants=keep-quantized --qkit-absorb-qdq \
// RUN:   | FileCheck %s --check-prefix=OPTIONS --implicit-check-not=per_axis

// Batch norm is folded, and the only transpose is at the input.
// FLOAT: qkit.transpose %arg0
// FLOAT-NOT: qkit.{{batch_norm|mul|transpose}}
// FLOAT: return

// The relus are implied by the zero points, and the addition is a residual.
// INT8: qkit.quantize %arg0
// INT8-NEXT: qkit.transpose
// INT8-NEXT: %[[STEM:.*]] = qkit.conv
// INT8-NEXT: qkit.conv %[[STEM]], %{{[0-9]+}}, %{{[0-9]+}}, %[[STEM]]
// INT8-NEXT: qkit.max_pool
// INT8-NEXT: qkit.reshape
// INT8-NEXT: qkit.matmul {{.*}} -> tensor<?x2xf32>
// INT8-NEXT: qkit.softmax

// KERNELS: qkit.kernel(%arg0){{.*}}halo = [1, 1, 1, 1]>}
// KERNELS: qkit.transpose
// KERNELS-NEXT: qkit.quantize
// KERNELS: qkit.kernel{{.*}}halo = [1, 1, 1, 1]>, schedule = #qkit.schedule<pairs,
// KERNELS: qkit.kernel{{.*}}#qkit.schedule<pairs,
// KERNELS: qkit.kernel
// KERNELS: qkit.kernel{{.*}}#qkit.schedule<pairs,
// KERNELS: qkit.kernel{{.*}}#qkit.buffer<result 0>

// LLVM: call <16 x i16> @llvm.x86.avx2.pmadd.ub.sw
// LLVM: define i32 @qkit_main(

// RESULT: check: the same bytes as the reference
// RESULT-NEXT: output0: float32[3, 2] =

// OPTIONS: qkit.conv {{.*}}<i8<-127:127>:f32,
// OPTIONS: qkit.matmul {{.*}} : (tensor<?x16xf32>, tensor<16x2xf32>, tensor<2xf32>)

func.func @model(%x: tensor<?x3x4x4xf32> {qkit.observed = #qkit.range<-1.0, 1.0>})
    -> tensor<?x2xf32> {
  %stem = qkit.constant dense<0.25> : tensor<4x3x3x3xf32>
  %block = qkit.constant dense<-0.03125> : tensor<4x4x3x3xf32>
  %head = qkit.constant dense<0.125> : tensor<16x2xf32>
  %b = qkit.constant dense<[0.5, 1.0, 1.5, 2.0]> : tensor<4xf32>
  %priors = qkit.constant dense<[0.0, 1.0]> : tensor<2xf32>
  %0 = qkit.conv %x, %stem, %b {layout = #qkit.layout<nchw>, pads = array<i64: 1, 1, 1, 1>}
      : (tensor<?x3x4x4xf32>, tensor<4x3x3x3xf32>, tensor<4xf32>) -> tensor<?x4x4x4xf32>
  %1 = qkit.batch_norm %0, %b, %b, %b, %b {epsilon = 1.0e-5 : f32}
      : (tensor<?x4x4x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>)
      -> tensor<?x4x4x4xf32>
  %2 = qkit.relu %1 {qkit.observed = #qkit.range<0.0, 6.0>} : tensor<?x4x4x4xf32>
  %3 = qkit.conv %2, %block, %b {layout = #qkit.layout<nchw>, pads = array<i64: 1, 1, 1, 1>}
      : (tensor<?x4x4x4xf32>, tensor<4x4x3x3xf32>, tensor<4xf32>) -> tensor<?x4x4x4xf32>
  %4 = qkit.add %3, %2 : (tensor<?x4x4x4xf32>, tensor<?x4x4x4xf32>) -> tensor<?x4x4x4xf32>
  %5 = qkit.relu %4 : tensor<?x4x4x4xf32>
  %6 = qkit.max_pool %5
      {kernel = array<i64: 2, 2>, layout = #qkit.layout<nchw>,
       qkit.observed = #qkit.range<0.0, 8.0>, strides = array<i64: 2, 2>}
      : (tensor<?x4x4x4xf32>) -> tensor<?x4x2x2xf32>
  %7 = qkit.reshape %6 {shape = array<i64: 0, -1>} : (tensor<?x4x2x2xf32>) -> tensor<?x16xf32>
  %8 = qkit.matmul %7, %head, %priors
      : (tensor<?x16xf32>, tensor<16x2xf32>, tensor<2xf32>) -> tensor<?x2xf32>
  %9 = qkit.softmax %8 {axis = 1} : (tensor<?x2xf32>) -> tensor<?x2xf32>
  return %9 : tensor<?x2xf32>
}
