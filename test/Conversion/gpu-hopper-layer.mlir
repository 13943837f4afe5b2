// DEFINE: %{lower} = qkit-opt --qkit-to-kernels=target=cuda-sm90 --convert-qkit-to-gpu --canonicalize
// RUN: %{lower} %s | FileCheck %s --check-prefixes=CHECK,ENGINE --implicit-check-not=cp.async.shared
// RUN: sed s/x128x!/x120x!/g %s | sed s/x128xi8/x120xi8/ | %{lower} \
// RUN:   | FileCheck %s --check-prefixes=CHECK,THREADS
// RUN: qkit-compile --target=cuda-sm90 --emit=ptx %s -o - | FileCheck %s --check-prefix=PTX
// RUN: not qkit-opt %s --qkit-to-kernels=target=cuda 2>&1 | FileCheck %s --check-prefix=OLD

!u8 = !quant.uniform<u8:f32, 0.5:3>
!s8 = !quant.uniform<i8:f32, 0.25>

// CHECK-LABEL: gpu.func @conv_1(

// If each stage lies within one tap, the copy engine gathers the pixels. The consumers wait only
// for their slot, and release the one before while they multiply.
// ENGINE: nvvm.mbarrier.init
// ENGINE: gpu.barrier
// ENGINE-NOT: gpu.barrier
// ENGINE: nvvm.griddepcontrol wait
// ENGINE: nvvm.mbarrier.try_wait.parity
// ENGINE-COUNT-4: nvvm.wgmma.mma_async
// ENGINE-NEXT: nvvm.wgmma.commit.group
// ENGINE-NEXT: nvvm.wgmma.wait.group.sync.aligned 1
// ENGINE: nvvm.mbarrier.arrive %
// ENGINE: nvvm.wgmma.wait.group.sync.aligned 0
// ENGINE: nvvm.mbarrier.arrive %
// ENGINE: llvm.store {{.*}} : vector<16xi8>

// The first weights are on their way before the producer waits for the kernel before it.
// ENGINE: nvvm.elect.sync
// ENGINE: nvvm.cp.async.bulk.shared.cluster.global
// ENGINE: nvvm.griddepcontrol wait
// ENGINE: nvvm.mbarrier.try_wait.parity
// ENGINE: nvvm.cp.async.bulk.tensor.shared.cluster.global {{.*}} im2col

// Otherwise all threads copy. What they copy needs a fence before `wgmma` may read it.
// THREADS: nvvm.cp.async.shared.global
// THREADS: nvvm.griddepcontrol wait
// THREADS: nvvm.cp.async.shared.global
// THREADS: nvvm.fence.proxy
// THREADS-NEXT: gpu.barrier
// THREADS: scf.for
// THREADS-COUNT-4: nvvm.wgmma.mma_async
// THREADS-NEXT: nvvm.wgmma.commit.group
// THREADS: nvvm.wgmma.wait.group.sync.aligned 1
// THREADS: scf.yield
// THREADS: nvvm.wgmma.wait.group.sync.aligned 0
// THREADS: llvm.store {{.*}} : vector<16xi8>

// ENGINE: gpu.launch_func @kernels::@conv_1 {{.*}} {launch_flags = 7 : i32}
// THREADS: gpu.launch_func @kernels::@conv_1 {{.*}} {launch_flags = 2 : i32}

// PTX: .target sm_90a
// PTX: .param .align 64 .b8 conv_1_param_{{[0-9]+}}[128]
// PTX: wgmma.mma_async.sync.aligned.m64n64k32.s32.u8.s8

// OLD: algorithm 'wgmma' needs the target 'cuda-sm90'
func.func @model(%x: tensor<8x66x66x128x!u8>) -> tensor<8x64x64x64x!u8> {
  %w = qkit.constant dense<1> : tensor<64x3x3x128xi8> as tensor<64x3x3x128x!s8>
  %b = qkit.constant dense<0> : tensor<64xi32>
  %0 = qkit.conv %x, %w, %b {
      qkit.schedule = #qkit.schedule<wgmma, pixels = 64, vectors = 8, task_lines = 1, task_tiles = 2,
                                     task_blocks = 1, slots = 4, stage_bytes = 128>}
      : (tensor<8x66x66x128x!u8>, tensor<64x3x3x128x!s8>, tensor<64xi32>) -> tensor<8x64x64x64x!u8>
  return %0 : tensor<8x64x64x64x!u8>
}
