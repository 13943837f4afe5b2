// DEFINE: %{quantize} = qkit-opt %s --qkit-quantize-tables
// RUN: %{quantize}=bits=4 | FileCheck %s
// RUN: %{quantize} | FileCheck %s --check-prefix=BYTES
// RUN: %{quantize}='bits=4 exclude=items' | FileCheck %s --check-prefix=ONE -DREASON=excluded
// RUN: %{quantize}='bits=4 include=users' | FileCheck %s --check-prefix=ONE '-DREASON=not included'
// RUN: not %{quantize}=bits=3 2>&1 | FileCheck %s --check-prefix=BITS
// RUN: not %{quantize}=search 2>&1 | FileCheck %s --check-prefix=SEARCH

// Two reduces share one packed table. It has the codes 0 1 2 15 0, scale 2 and bias 10.
// CHECK-LABEL: @model
// CHECK-NEXT: %[[ROWS:.*]] = qkit.constant dense<{{\[}}[16, 242, 0, 0, 64, 0, 73]]> : tensor<1x7xui8>
// CHECK-NEXT: %[[TABLE:.*]] = qkit.rowwise_dequantize %[[ROWS]] {bits = 4 : i64, width = 5 : i64}
// CHECK-NEXT: qkit.gather_reduce %[[TABLE]], %arg0 :
// CHECK-NEXT: qkit.sparse_lengths_reduce %[[TABLE]], %arg0, %arg1 :
// CHECK-NEXT: %[[HALVES:.*]] = qkit.constant {{.*}} : tensor<1x3xf16>
// CHECK-NEXT: qkit.gather_reduce %[[HALVES]], %arg0 {qkit.reason = "its rows are too narrow to get smaller"}
// CHECK-NEXT: qkit.gather_reduce %arg2, %arg0 :

// BYTES: qkit.rowwise_dequantize {{.*}} {bits = 8 : i64, width = 5 : i64} : (tensor<1x13xui8>)

// ONE: %[[PACKED:.*]] = qkit.rowwise_dequantize
// ONE-NEXT: %[[FLOATS:.*]] = qkit.constant {{.*}} : tensor<1x5xf32>
// ONE-NEXT: qkit.gather_reduce %[[PACKED]]
// ONE-NEXT: qkit.sparse_lengths_reduce %[[FLOATS]], {{.*}} {qkit.reason = "[[REASON]]"}

// BITS: error: a table's codes have 8, 4 or 2 bits, not 3
// SEARCH: error: the search for ranges needs 4 or 2 bits, not 8
func.func @model(%indices: tensor<2xi32>, %lengths: tensor<1xi32>, %given: tensor<9x64xf32>)
    -> (tensor<5xf32>, tensor<1x5xf32>, tensor<3xf32>, tensor<64xf32>) {
  %table = qkit.constant dense<[[10.0, 12.0, 14.0, 40.0, 10.0]]> : tensor<1x5xf32>
  %0 = qkit.gather_reduce %table, %indices
      : (tensor<1x5xf32>, tensor<2xi32>) -> tensor<5xf32> loc("users"("Gather"("u")))
  %1 = qkit.sparse_lengths_reduce %table, %indices, %lengths
      : (tensor<1x5xf32>, tensor<2xi32>, tensor<1xi32>) -> tensor<1x5xf32> loc("items"("Loop"("i")))
  // Packed at 4 bits, a row would still take 6 bytes.
  %narrow = qkit.constant dense<1.0> : tensor<1x3xf16>
  %2 = qkit.gather_reduce %narrow, %indices : (tensor<1x3xf16>, tensor<2xi32>) -> tensor<3xf32>
  %3 = qkit.gather_reduce %given, %indices : (tensor<9x64xf32>, tensor<2xi32>) -> tensor<64xf32>
  return %0, %1, %2, %3 : tensor<5xf32>, tensor<1x5xf32>, tensor<3xf32>, tensor<64xf32>
}
