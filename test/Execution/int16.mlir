// DEFINE: %{run} = qkit-run %s --input 1x2x2x2=0,16384,16384,16384,-16384,16384,-32768,16384
// RUN: %{run} --target=reference | FileCheck %s --match-full-lines
// RUN: %{run} --target=generic --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cpu --check | FileCheck %s --match-full-lines
// RUN: %{run} --target=cuda --check | FileCheck %s --match-full-lines
// RUN: %linalg %{run}
// RUN: qkit-opt %s --qkit-to-kernels=target=avx2 | FileCheck %s --check-prefix=KERNELS

// KERNELS-DAG: #qkit.schedule<split_sums,
// KERNELS-DAG: #qkit.schedule<long_depthwise,
// KERNELS-DAG: #qkit.schedule<depthwise,

// The scales are 2^-14. The two bytes of the zero point, which fills the padding, differ.
!in = !quant.uniform<i16:f32, 6.103515625e-05:-32768>
!s16 = !quant.uniform<i16<-32767:32767>:f32, 6.103515625e-05>
!s8 = !quant.uniform<i8:f32, 0.5>
!out = !quant.uniform<i16:f32, 0.00048828125:1000>

// The first channel is [2, 3, 1, 0], and the second is all 3.
// Their windows add up to [2, 5, 3, 6] and [3, 6, 6, 12].
func.func @model(%x: tensor<1x2x2x2x!in>)
    -> (tensor<1x2x2x1xf32>, tensor<1x2x2x2xf32>, tensor<1x2x2x2x!out>, tensor<1x2x2x2x!in>,
        tensor<1x2x2x2xf32>, tensor<1x2x2x2xf32>) {
  // The weights are 1 and 1.5, and the bias is 32. The last sum of products is 1.5 * 2^32.
  // CHECK: output0: float32[1, 2, 2, 1] = 38.5 46 44 56
  %dense = qkit.constant dense<[[[[16384, 24576], [16384, 24576]], [[16384, 24576], [16384, 24576]]]]>
      : tensor<1x2x2x2xi16> as tensor<1x2x2x2x!s16>
  %long = qkit.constant dense<8589934592> : tensor<1xi64>
  %0 = qkit.conv %x, %dense, %long {pads = array<i64: 1, 1, 0, 0>}
      : (tensor<1x2x2x2x!in>, tensor<1x2x2x2x!s16>, tensor<1xi64>) -> tensor<1x2x2x1xf32>

  // The weights are 1 and -1.5.
  // CHECK: output1: float32[1, 2, 2, 2] = 2 -4.5 5 -9 3 -9 6 -18
  %wide = qkit.constant dense<[[[[16384], [16384]], [[16384], [16384]]],
                               [[[-24576], [-24576]], [[-24576], [-24576]]]]>
      : tensor<2x2x2x1xi16> as tensor<2x2x2x1x!s16>
  %zero = qkit.constant dense<0> : tensor<2xi32>
  %1 = qkit.conv %x, %wide, %zero {groups = 2, pads = array<i64: 1, 1, 0, 0>}
      : (tensor<1x2x2x2x!in>, tensor<2x2x2x1x!s16>, tensor<2xi32>) -> tensor<1x2x2x2xf32>
  // The same from 8-bit weights, as 1000 + 2048 * value. The last saturates.
  // CHECK: output2: int16[1, 2, 2, 2] = 5096 -8216 11240 -17432 7144 -17432 13288 -32768
  %narrow = qkit.constant dense<[[[[2], [2]], [[2], [2]]], [[[-3], [-3]], [[-3], [-3]]]]>
      : tensor<2x2x2x1xi8> as tensor<2x2x2x1x!s8>
  %2 = qkit.conv %x, %narrow, %zero {groups = 2, pads = array<i64: 1, 1, 0, 0>}
      : (tensor<1x2x2x2x!in>, tensor<2x2x2x1x!s8>, tensor<2xi32>) -> tensor<1x2x2x2x!out>

  // CHECK: output3: int16[1, 2, 2, 2] = 16384 16384 16384 16384 -16384 16384 -32768 16384
  %3 = qkit.max_pool %x {kernel = array<i64: 2, 2>, pads = array<i64: 0, 0, 1, 1>}
      : (tensor<1x2x2x2x!in>) -> tensor<1x2x2x2x!in>
  // CHECK: output4: float32[1, 2, 2, 2] = 2 3 2.5 3 1.5 3 1.5 3
  %4 = qkit.avg_pool %x {kernel = array<i64: 2, 2>, pads = array<i64: 1, 1, 0, 0>}
      : (tensor<1x2x2x2x!in>) -> tensor<1x2x2x2xf32>
  // CHECK: output5: float32[1, 2, 2, 2] = 0.5 0.75 1.25 1.5 0.75 1.5 1.5 3
  %5 = qkit.avg_pool %x {count_pads, kernel = array<i64: 2, 2>, pads = array<i64: 1, 1, 0, 0>}
      : (tensor<1x2x2x2x!in>) -> tensor<1x2x2x2xf32>
  return %0, %1, %2, %3, %4, %5
      : tensor<1x2x2x1xf32>, tensor<1x2x2x2xf32>, tensor<1x2x2x2x!out>, tensor<1x2x2x2x!in>,
        tensor<1x2x2x2xf32>, tensor<1x2x2x2xf32>
}
