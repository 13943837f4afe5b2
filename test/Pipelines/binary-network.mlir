// Two binary convolutions with a batch norm between them, whose gains are 2, -1, 0 and 0.
// Every value is a small multiple of 1/4, so that packing changes no bit of the result.
// RUN: qkit-opt %s --qkit-prepare --qkit-pack-binary --qkit-fold-thresholds -o %t.mlir
// RUN: FileCheck %s < %t.mlir --implicit-check-not=qkit.conv
// RUN: qkit-run %s --target=reference --input 9x5x5x3 --output %t.float.npy
// RUN: qkit-run %t.mlir --check --input 9x5x5x3 --output %t.binary.npy
// RUN: cmp %t.float.npy %t.binary.npy

// CHECK: %[[SUMS:.*]] = qkit.binary_conv {{.*}}<zero_one>{{.*}} -> tensor<?x5x5x4xi32>
// CHECK: %[[BITS:.*]] = qkit.pack_bits %[[SUMS]]
// CHECK: qkit.binary_conv %[[BITS]], {{.*}}<plus_minus_one>

!s = tensor<f32>
!x = tensor<?x5x5x3xf32>
!hidden = tensor<?x5x5x4xf32>
!y = tensor<?x5x5x1xf32>

func.func @model(%x: !x) -> !y {
  %scale = qkit.constant dense<2.0> : tensor<1xf32>
  %thresholds = qkit.constant dense<[[[[-0.25, 0.0, 0.25]]]]> : tensor<1x1x1x3xf32>
  %0 = qkit.binarize_activations %x, %scale, %thresholds
      : (!x, tensor<1xf32>, tensor<1x1x1x3xf32>) -> !x

  %latent = qkit.constant dense<[[[[1.0, -2.0, 3.0], [-1.0, 1.0, -4.0]]],
                                 [[[-1.0, 0.0, 0.5], [0.5, 0.5, 0.5]]],
                                 [[[1.0, 1.0, 1.0], [1.0, 1.0, 1.0]]],
                                 [[[1.0, 1.0, 1.0], [1.0, 1.0, 1.0]]]]> : tensor<4x1x2x3xf32>
  %w0 = qkit.binarize_weights %latent {scaling = #qkit.scaling<xnor>}
      : (tensor<4x1x2x3xf32>) -> tensor<4x1x2x3xf32>
  %b0 = qkit.constant dense<0.0> : tensor<4xf32>
  %1 = qkit.conv %0, %w0, %b0 {pads = array<i64: 0, 1, 0, 0>}
      : (!x, tensor<4x1x2x3xf32>, tensor<4xf32>) -> !hidden

  %gains = qkit.constant dense<[2.0, -1.0, 0.0, 0.0]> : tensor<4xf32>
  %offsets = qkit.constant dense<[0.0, 1.0, 0.0, -1.0]> : tensor<4xf32>
  %2 = qkit.mul %1, %gains : (!hidden, tensor<4xf32>) -> !hidden
  %3 = qkit.add %2, %offsets : (!hidden, tensor<4xf32>) -> !hidden
  %zero = qkit.constant dense<0.0> : !s
  %one = qkit.constant dense<1.0> : !s
  %minus_one = qkit.constant dense<-1.0> : !s
  %4 = qkit.step %3, %zero, %one, %minus_one {inclusive} : (!hidden, !s, !s, !s) -> !hidden

  %w1 = qkit.constant dense<[[[[0.5, -0.5, 0.5, -0.5]], [[0.5, 0.5, 0.5, 0.5]]]]>
      : tensor<1x2x1x4xf32>
  %b1 = qkit.constant dense<0.25> : tensor<1xf32>
  %5 = qkit.conv %4, %w1, %b1 {pads = array<i64: 0, 0, 1, 0>}
      : (!hidden, tensor<1x2x1x4xf32>, tensor<1xf32>) -> !y
  return %5 : !y
}
