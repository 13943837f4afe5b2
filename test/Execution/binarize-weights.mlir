// DEFINE: %{bits} = 32
// DEFINE: %{run} = qkit-run %t.mlir --input 2x4=1,-3,0,4,-0,0.5,-0.5,1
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

!w = tensor<2x4xFLOAT>

// A zero counts as negative.
func.func @model(%w: !w) -> (!w, !w, !w) {
  // CHECK: output0: float[[BITS]][2, 4] = 2 -2 -2 2  -0.5 0.5 -0.5 0.5
  %0 = qkit.binarize_weights %w {scaling = #qkit.scaling<xnor>} : (!w) -> !w
  // CHECK: output1: float[[BITS]][2, 4] = 0.5 -1.75 -0.25 2.5  -0.5 1.75 -0.25 2.5
  %1 = qkit.binarize_weights %w {scaling = #qkit.scaling<xnor>, axis = 1} : (!w) -> !w
  // CHECK: output2: float[[BITS]][2, 4] = 1.25 -1.25 -1.25 1.25  -1.25 1.25 -1.25 1.25
  %2 = qkit.binarize_weights %w {scaling = #qkit.scaling<dorefa>} : (!w) -> !w
  return %0, %1, %2 : !w, !w, !w
}
