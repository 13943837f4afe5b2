// Sums of random values, by each kind of axis. They span the batch, whatever the chunk.
// DEFINE: %{bits} = 32
// DEFINE: %{run} = qkit-run %t.mlir --check --input 5x13x29x37 --input 5x13x29x37 \
// DEFINE:   --input 1=0.7 --input 1x13x1x1 --input 1x1x1x37 --input 1x1x1x1 --input 21x37x3x3
// DEFINE: %{test} = sed 's/FLOAT/f%{bits}/g' %s > %t.mlir \
// DEFINE:   && %{run} --target=generic --threads=1 | FileCheck %s \
// DEFINE:   && %{run} --target=cpu --threads=3 | FileCheck %s \
// DEFINE:   && %linalg %{run} \
// DEFINE:   && %{run} --target=cuda | FileCheck %s
// RUN: %{test}
// RUN: %{run} --target=avx512-vnni --portable --threads=2 | FileCheck %s
// REDEFINE: %{bits} = 64
// RUN: %{test}

// CHECK: check: the same bytes as the reference

!x = tensor<?x13x29x37xFLOAT>
!s = tensor<1xFLOAT>
!first = tensor<1x13x1x1xFLOAT>
!last = tensor<1x1x1x37xFLOAT>
!all = tensor<1x1x1x1xFLOAT>
!w = tensor<21x37x3x3xFLOAT>

func.func @model(%x: !x, %g: !x, %s: !s, %first: !first, %last: !last, %all: !all, %w: !w)
    -> (!x, !x, !s, !first, !x, !s, !last, !s, !all, !w, !w, !w) {
  %y = qkit.binarize_activations %x, %s, %last : (!x, !s, !last) -> !x
  %0:3 = qkit.binarize_activations_grad %x, %s, %first, %g
      : (!x, !s, !first, !x) -> (!x, !s, !first)
  %1:3 = qkit.binarize_activations_grad %x, %s, %last, %g : (!x, !s, !last, !x) -> (!x, !s, !last)
  %2:3 = qkit.binarize_activations_grad %x, %s, %all, %g : (!x, !s, !all, !x) -> (!x, !s, !all)
  %3 = qkit.binarize_weights %w {scaling = #qkit.scaling<xnor>} : (!w) -> !w
  %4 = qkit.binarize_weights %w {scaling = #qkit.scaling<xnor>, axis = 1} : (!w) -> !w
  %5 = qkit.binarize_weights %w {scaling = #qkit.scaling<dorefa>} : (!w) -> !w
  return %y, %0#0, %0#1, %0#2, %1#0, %1#1, %1#2, %2#1, %2#2, %3, %4, %5
      : !x, !x, !s, !first, !x, !s, !last, !s, !all, !w, !w, !w
}
