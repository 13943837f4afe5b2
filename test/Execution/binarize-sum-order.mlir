// DEFINE: %{run} = qkit-run %s --input 1x1x8=16777216,1,1,1,1,1,1,1 \
// DEFINE:   --input 1x1x8=9007199254740992,1,1,1,1,1,1,1 --input 1x1x8=0.5 --input 1x1x8=0.5
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}
// RUN: %{run} --target=avx512-vnni --portable --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=neon-dot --portable --check | FileCheck %s --match-full-lines

!f32 = tensor<1x1x8xf32>
!f64 = tensor<1x1x8xf64>
!one32 = tensor<1x1x1xf32>
!one64 = tensor<1x1x1xf64>

func.func @model(%g32: !f32, %g64: !f64, %x32: !f32, %x64: !f64) -> (!one32, !one64) {
  // 2^24 + 7 is rounded once. A running sum in f32 would stay at 2^24.
  // CHECK: output0: float32[1, 1, 1] = -16777224
  %one32 = qkit.constant dense<1.0> : !one32
  %0:3 = qkit.binarize_activations_grad %x32, %one32, %one32, %g32
      : (!f32, !one32, !one32, !f32) -> (!f32, !one32, !one32)
  // Only the 1 that meets 2^53 alone is lost, which leaves 2^53 + 6.
  // CHECK: output1: float64[1, 1, 1] = -9007199254740998
  %one64 = qkit.constant dense<1.0> : !one64
  %1:3 = qkit.binarize_activations_grad %x64, %one64, %one64, %g64
      : (!f64, !one64, !one64, !f64) -> (!f64, !one64, !one64)
  return %0#2, %1#2 : !one32, !one64
}
