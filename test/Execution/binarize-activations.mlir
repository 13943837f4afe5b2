// DEFINE: %{bits} = 32
// DEFINE: %{run} = qkit-run %t.mlir --input 1x2x5=-1,0,0.5,2,3,-2,-1,-0.5,1,4 \
// DEFINE:   --input 1=2 --input 1x2x1=0.25,-0.5 --input 1x2x5=1,2,3,4,5,6,7,8,9,10
// DEFINE: %{says} = FileCheck %s --match-full-lines -DBITS=%{bits}
// DEFINE: %{test} = sed 's/FLOAT/f%{bits}/g' %s > %t.mlir \
// DEFINE:   && %{run} --target=reference | %{says} \
// DEFINE:   && %{run} --target=generic --check | %{says} \
// DEFINE:   && %{run} --target=cpu --check | %{says} \
// DEFINE:   && %linalg %{run} \
// DEFINE:   && %{run} --target=cuda --check | %{says} \
// DEFINE:   && %{run} --target=avx512-vnni --portable --check | %{says} \
// DEFINE:   && %{run} --target=neon-dot --portable --check | %{says}
// RUN: %{test}
// REDEFINE: %{bits} = 64
// RUN: %{test}

!x = tensor<?x2x5xFLOAT>
!s = tensor<1xFLOAT>
!t = tensor<1x2x1xFLOAT>

func.func @model(%x: !x, %scale: !s, %thresholds: !t, %gradient: !x) -> (!x, !x, !s, !t) {
  // An input must exceed 0.5 in the first channel, and -1 in the second.
  // CHECK: output0: float[[BITS]][1, 2, 5] = 0 0 0 2 2  0 0 2 2 2
  %y = qkit.binarize_activations %x, %scale, %thresholds : (!x, !s, !t) -> !x
  // Inputs of 0 and 2 count for the input's gradient, but not for the thresholds'. For the
  // scale's, the factors are [0.5, 0, -0.25, 0, 1] and [1, 0.5, 1.25, 0.5, 1].
  // CHECK: output1: float[[BITS]][1, 2, 5] = 0 2 3 4 0  0 0 0 9 0
  // CHECK: output2: float[[BITS]][1] = 38.75
  // CHECK: output3: float[[BITS]][1, 2, 1] = -3 -9
  %dx, %ds, %dt = qkit.binarize_activations_grad %x, %scale, %thresholds, %gradient
      : (!x, !s, !t, !x) -> (!x, !s, !t)
  return %y, %dx, %ds, %dt : !x, !x, !s, !t
}
