// RUN: qkit-opt %s --qkit-to-kernels=target=cuda --convert-qkit-to-gpu --canonicalize \
// RUN:   | FileCheck %s --implicit-check-not=quant.uniform

// The width of an asynchronous copy follows from the bytes of a pixel.
// DEFINE: %{ptx} = qkit-compile --target=cuda --emit=ptx %t.mlir -o - | FileCheck %s
// RUN: cp %s %t.mlir && %{ptx} --check-prefixes=PTX,WHOLE --implicit-check-not=cp.async.ca
// RUN: sed s/512x/520x/g %s > %t.mlir && %{ptx} --check-prefixes=PTX,PARTS -DBYTES=8
// RUN: sed s/512x/516x/g %s > %t.mlir && %{ptx} --check-prefixes=PTX,PARTS -DBYTES=4
// RUN: sed s/512x/515x/g %s > %t.mlir \
// RUN:   && %{ptx} --check-prefixes=PTX,BYTES --implicit-check-not=cp.async.ca

// RUN: sed 's/splits = 1/splits = 2/' %s \
// RUN:   | qkit-opt --qkit-to-kernels=target=cuda --convert-qkit-to-gpu --canonicalize \
// RUN:   | FileCheck %s --check-prefix=SPLIT

!u8 = !quant.uniform<u8:f32, 0.5:3>
!s8 = !quant.uniform<i8:f32, 0.25>

// CHECK: module attributes {gpu.container_module, qkit.segments = {{.*}}, qkit.weights = dense_resource<weights>
// CHECK: gpu.module @kernels [#nvvm.target<chip = "sm_80"

// Three stages are on their way before the loop. It multiplies one while the next one's fragments
// load, and starts a later copy. The warp's 16 by 32 sums stay in registers until they are rescaled.
// CHECK-LABEL: gpu.func @matmul_1(
// CHECK-COUNT-3: nvvm.cp.async.commit.group
// CHECK: nvvm.cp.async.wait.group 2
// CHECK: nvvm.ldmatrix
// CHECK: scf.for
// CHECK: nvvm.ldmatrix
// CHECK-COUNT-4: nvvm.mma.sync
// CHECK: nvvm.cp.async.wait.group 1
// CHECK-NEXT: gpu.barrier
// CHECK: nvvm.ldmatrix
// CHECK-COUNT-4: nvvm.mma.sync
// CHECK: nvvm.cp.async.shared.global
// CHECK: nvvm.cp.async.commit.group
// CHECK-NOT: {{llvm.store|nvvm.mma.sync}}
// CHECK: scf.yield
// CHECK: arith.sitofp
// CHECK: llvm.store {{.*}} : vector<8xi8>

// CHECK-LABEL: func.func @qkit_main(
// CHECK: gpu.launch_func @kernels::@matmul_1 {{.*}} threads in (%c32_i64,

// PTX: .target sm_80
// PTX-LABEL: .entry matmul_1(
// WHOLE-DAG: cp.async.cg.shared.global [{{.*}}], [{{.*}}], 16;
// PARTS-DAG: cp.async.ca.shared.global [{{.*}}], [{{.*}}], [[BYTES]];
// BYTES-DAG: st.shared
// PTX-DAG: cp.async.wait_group
// PTX-DAG: ldmatrix.sync.aligned.m8n8.x4.shared.b16
// PTX-DAG: mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32

// The parts of a split sum stay integers until a second kernel has added them.
// SPLIT-LABEL: gpu.func @matmul_1(
// SPLIT-NOT: f32
// SPLIT: nvvm.mma.sync
// SPLIT-NOT: f32
// SPLIT: gpu.func @[[SECOND:[a-z_0-9]+]](
// SPLIT-NOT: nvvm.mma
// SPLIT: arith.sitofp
// SPLIT: gpu.launch_func @kernels::@matmul_1 blocks
// SPLIT: gpu.launch_func @kernels::@[[SECOND]] blocks
func.func @model(%x: tensor<?x512x!u8>) -> tensor<?x32x!u8> {
  %w = qkit.constant dense<1> : tensor<512x32xi8> as tensor<512x32x!s8>
  %b = qkit.constant dense<0> : tensor<32xi32>
  %0 = qkit.matmul %x, %w, %b {
      qkit.schedule = #qkit.schedule<mma, pixels = 16, vectors = 4, task_lines = 1,
                                     task_tiles = 1, task_blocks = 1, splits = 1>}
      : (tensor<?x512x!u8>, tensor<512x32x!s8>, tensor<32xi32>) -> tensor<?x32x!u8>
  return %0 : tensor<?x32x!u8>
}
