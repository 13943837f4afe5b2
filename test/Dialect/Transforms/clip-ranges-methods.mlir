// DEFINE: %{check} = FileCheck %s '--implicit-check-not=qkit.{{observed|channels|distribution}}'
// RUN: qkit-opt %s --qkit-clip-ranges=method=minmax | %{check} -DRANGE='-8.0, 100.0' -DLOW=-8.0
// RUN: qkit-opt %s --qkit-clip-ranges=method=average | %{check} -DRANGE='-2.0, 3.0' -DLOW=-8.0
// RUN: qkit-opt %s '--qkit-clip-ranges=method=average symmetric' | %{check} -DRANGE='-3.0, 3.0' -DLOW=-100.0
// RUN: qkit-opt %s --qkit-clip-ranges=method=stddev | %{check} -DRANGE='-4.0, 5.0' -DLOW=-8.0
// RUN: qkit-opt %s --qkit-clip-ranges=method=percentile | %{check} -DRANGE='-1.0, 2.0' -DLOW=-8.0
// RUN: qkit-opt %s --qkit-clip-ranges | FileCheck %s --check-prefix=AUTO
// RUN: not qkit-opt %s --qkit-clip-ranges=method=best 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// UNKNOWN: Cannot find option named 'best'

// A million values, with an outlier at each end.
#seen = #qkit.range<-8.0, 100.0>
#spread = #qkit.distribution<average = <-2.0, 3.0>, mean = 0.5 : f32, deviation = 1.5 : f32,
                             values = [-8.0, -1.0, 2.0, 100.0], counts = [1, 499999, 499999, 1]>

// CHECK-LABEL: @with_a_distribution
// CHECK-SAME: {qkit.range = #qkit.range<[[RANGE]]>}
func.func @with_a_distribution(%x: tensor<4x1xf32> {
    qkit.channels = array<f32: -8.0, 100.0>, qkit.distribution = #spread, qkit.observed = #seen})
    -> tensor<4x1xf32> {
  return %x : tensor<4x1xf32>
}

// CHECK-LABEL: @without
// CHECK-SAME: {qkit.range = #qkit.range<[[LOW]], 100.0>}
func.func @without(%x: tensor<4xf32> {qkit.observed = #seen}) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}

// AUTO-LABEL: @sixteen_bits_leave_room
// AUTO-SAME: qkit.range = #qkit.range<-16.0, 200.0>
func.func @sixteen_bits_leave_room(%x: tensor<4xf32> {
    qkit.bits = 16, qkit.distribution = #spread, qkit.observed = #seen}) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}
