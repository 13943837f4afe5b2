// Two bits of ±1 sum to -2, 0 or 2, so the bias decides whether the sign can meet a zero.
// DEFINE: %{bias} =
// DEFINE: %{options} =
// DEFINE: %{pack} = sed 's/BIAS/%{bias}/' %s | qkit-opt --qkit-pack-binary=%{options}
// DEFINE: %{run} = qkit-run %t.mlir --check --input 3x2=1,1,1,-1,-1,-1

// PACKED-COUNT-2: qkit.binary_matmul
// KEPT: qkit.binary_matmul
// KEPT: %[[SIGNS:.*]] = qkit.sign
// KEPT: qkit.matmul %[[SIGNS]]

// REDEFINE: %{bias} = 1.0
// RUN: %{pack} -o %t.mlir && FileCheck %s --check-prefix=PACKED < %t.mlir
// RUN: %{run} | FileCheck %s --check-prefix=UP

// REDEFINE: %{bias} = 0.0
// RUN: %{pack} -o %t.mlir && FileCheck %s --check-prefix=KEPT < %t.mlir
// RUN: %{run} | FileCheck %s --check-prefix=ZERO
// RUN: FileCheck %s --check-prefix=WHY < %t.mlir
// ZERO: = 3 0 -3
// WHY: qkit.reason = "not binary: its Sign may give 0; see sign_of_zero"

// REDEFINE: %{options} = sign-of-zero=1
// RUN: %{pack} -o %t.mlir && FileCheck %s --check-prefix=PACKED < %t.mlir
// RUN: %{run} | FileCheck %s --check-prefix=UP
// UP: = 3 3 -3

// REDEFINE: %{options} = sign-of-zero=-1
// RUN: %{pack} -o %t.mlir && FileCheck %s --check-prefix=PACKED < %t.mlir
// RUN: %{run} | FileCheck %s --check-prefix=DOWN
// DOWN: = 3 -3 -3

// REDEFINE: %{options} = 'sign-of-zero=1 exclude=head'
// RUN: %{pack} | FileCheck %s --check-prefix=KEPT

// RUN: sed 's/BIAS/0.0/' %s | not qkit-opt --qkit-pack-binary=sign-of-zero=2 2>&1 \
// RUN:   | FileCheck %s --check-prefix=TWO
// TWO: error: the sign of zero must be 1, -1 or 0, but is 2

!s = tensor<f32>
!x = tensor<?x2xf32>
!y = tensor<?x1xf32>

func.func @model(%x: !x) -> !y {
  %zero = qkit.constant dense<0.0> : !s
  %one = qkit.constant dense<1.0> : !s
  %minus_one = qkit.constant dense<-1.0> : !s
  %w0 = qkit.constant dense<1.0> : tensor<2x1xf32>
  %b0 = qkit.constant dense<BIAS> : tensor<1xf32>
  %w1 = qkit.constant dense<3.0> : tensor<1x1xf32>
  %b1 = qkit.constant dense<0.0> : tensor<1xf32>
  %0 = qkit.step %x, %zero, %one, %minus_one : (!x, !s, !s, !s) -> !x
  %1 = qkit.matmul %0, %w0, %b0 : (!x, tensor<2x1xf32>, tensor<1xf32>) -> !y
  %2 = qkit.sign %1 : (!y) -> !y
  %3 = qkit.matmul %2, %w1, %b1
      : (!y, tensor<1x1xf32>, tensor<1xf32>) -> !y loc("head"("Gemm"("y")))
  return %3 : !y
}
