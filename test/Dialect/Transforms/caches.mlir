// RUN: qkit-opt %s --qkit-round-caches | FileCheck %s
// RUN: qkit-opt %s --qkit-rotate-heads | FileCheck %s --check-prefix=ROTATE

!heads = tensor<1x?x2x16xf32>

// CHECK-LABEL: @only_new_tokens_are_rounded(
// CHECK-SAME: %arg1: tensor<?x1x2x20xui8> {qkit.fed_by = 1
// CHECK: %[[NEW:.*]] = qkit.round_rows
// CHECK: %[[KEYS:.*]] = qkit.concat %arg1, %[[NEW]] {axis = 0
// CHECK: %[[VALUES:.*]] = qkit.concat %arg2,
// CHECK: %[[Y:.*]] = qkit.attention %arg0, %[[KEYS]], %[[VALUES]]
// CHECK: return %[[Y]], %[[KEYS]], %[[VALUES]]
// ROTATE-LABEL: @only_new_tokens_are_rounded(
// ROTATE-NOT: qkit.hadamard
func.func @only_new_tokens_are_rounded(
    %x: !heads, %k: !heads {qkit.fed_by = 1}, %v: !heads {qkit.fed_by = 2}) -> (!heads, !heads, !heads) {
  %keys = qkit.concat %k, %x {axis = 1} : (!heads, !heads) -> !heads
  %values = qkit.concat %v, %x {axis = 1} : (!heads, !heads) -> !heads
  %y = qkit.attention %x, %keys, %values {scale = 0.25 : f32, rounds} : (!heads, !heads, !heads) -> !heads
  return %y, %keys, %values : !heads, !heads, !heads
}

// CHECK-LABEL: @keys_with_another_reader_stay_floats(
// CHECK-NOT: ui8
// ROTATE-LABEL: @keys_with_another_reader_stay_floats(
func.func @keys_with_another_reader_stay_floats(
    %x: !heads, %k: !heads {qkit.fed_by = 1}, %v: !heads {qkit.fed_by = 2}) -> (!heads, !heads, !heads) {
  %keys = qkit.concat %k, %x {axis = 1} : (!heads, !heads) -> !heads
  %values = qkit.concat %v, %x {axis = 1} : (!heads, !heads) -> !heads
  %y = qkit.attention %keys, %keys, %values {scale = 0.25 : f32, rounds} : (!heads, !heads, !heads) -> !heads
  return %y, %keys, %values : !heads, !heads, !heads
}

// CHECK-LABEL: @float_attention(
// CHECK-NOT: ui8
// ROTATE-LABEL: @float_attention(
// ROTATE: %[[KEYS:.*]] = qkit.concat %arg1
// ROTATE: %[[Q:.*]] = qkit.hadamard %arg0 {block = 16
// ROTATE: %[[K:.*]] = qkit.hadamard %[[KEYS]] {block = 16
// ROTATE: qkit.attention %[[Q]], %[[K]], {{.*}}scale = 1.562500e-02
// ROTATE: return %{{.*}}, %[[KEYS]],
func.func @float_attention(
    %x: !heads, %k: !heads {qkit.fed_by = 1}, %v: !heads {qkit.fed_by = 2}) -> (!heads, !heads, !heads) {
  %keys = qkit.concat %k, %x {axis = 1} : (!heads, !heads) -> !heads
  %values = qkit.concat %v, %x {axis = 1} : (!heads, !heads) -> !heads
  %y = qkit.attention %x, %keys, %values {scale = 0.25 : f32} : (!heads, !heads, !heads) -> !heads
  return %y, %keys, %values : !heads, !heads, !heads
}
