// RUN: qkit-opt %s --qkit-to-kernels=target=cuda | FileCheck %s
// RUN: qkit-opt %s --qkit-to-kernels=target=avx2 | FileCheck %s --check-prefix=CPU
// RUN: qkit-run %s --target=cuda --check | FileCheck %s --check-prefix=RESULT

!u8 = !quant.uniform<u8:f32, 0.015625:100>
!s8 = !quant.uniform<i8:f32, 0.25>

// A convolution on tensor cores gets pixels of whole words. If its input has other readers, it gets
// a copy, so that they need not know.
// CHECK: qkit.kernel{{.*}} channels = [0, 4]>
// CHECK: qkit.quantize
// CHECK: qkit.kernel{{.*}} #qkit.buffer<workspace {{[0-9]+}}>
// CHECK: qkit.conv
// CHECK: qkit.kernel{{.*}} channels = [0, 8]>
// CHECK-NEXT: ^bb0
// CHECK-NEXT: qkit.yield
// CPU-NOT: channels =
// RESULT: check: the same bytes as the reference
func.func @model(%x: tensor<2x5x5x3xf32>) -> (tensor<2x5x5x2xf32>, tensor<2x5x5x6xf32>) {
  %first = qkit.constant dense<1> : tensor<6x3x3x3xi8> as tensor<6x3x3x3x!s8>
  %second = qkit.constant dense<-3> : tensor<2x1x1x6xi8> as tensor<2x1x1x6x!s8>
  %six = qkit.constant dense<[0, 10, 20, 30, 40, 50]> : tensor<6xi32>
  %two = qkit.constant dense<[1, 2]> : tensor<2xi32>
  %0 = qkit.quantize %x : tensor<2x5x5x3xf32> to tensor<2x5x5x3x!u8>
  %1 = qkit.conv %0, %first, %six {pads = array<i64: 1, 1, 1, 1>}
      : (tensor<2x5x5x3x!u8>, tensor<6x3x3x3x!s8>, tensor<6xi32>) -> tensor<2x5x5x6x!u8>
  %2 = qkit.conv %1, %second, %two
      : (tensor<2x5x5x6x!u8>, tensor<2x1x1x6x!s8>, tensor<2xi32>) -> tensor<2x5x5x2xf32>
  %3 = qkit.dequantize %1 : tensor<2x5x5x6x!u8> to tensor<2x5x5x6xf32>
  return %2, %3 : tensor<2x5x5x2xf32>, tensor<2x5x5x6xf32>
}
