// RUN: qkit-opt %s --qkit-fuse --qkit-schedule=target=avx2 --split-input-file --verify-diagnostics

!u8 = !quant.uniform<u8:f32, 1.0>
!s8 = !quant.uniform<i8:f32, 1.0>

func.func @pairs_would_saturate(%x: tensor<1x2x!u8>) -> tensor<1x1xf32> {
  %w = qkit.constant dense<[[127], [2]]> : tensor<2x1xi8> as tensor<2x1x!s8>
  %b = qkit.constant dense<0> : tensor<1xi32>
  // expected-error @below {{cannot keep its schedule: algorithm 'pairs' needs pair-safe weights}}
  %0 = qkit.matmul %x, %w, %b {
      qkit.schedule = #qkit.schedule<pairs, pixels = 1, vectors = 1,
                                     task_lines = 1, task_tiles = 1, task_blocks = 1>}
      : (tensor<1x2x!u8>, tensor<2x1x!s8>, tensor<1xi32>) -> tensor<1x1xf32>
  return %0 : tensor<1x1xf32>
}

// -----

!u8 = !quant.uniform<u8:f32, 1.0>

func.func @widened_would_wrap(%x: tensor<1x1x!u8>) -> tensor<1x1x!u8> {
  %w = qkit.constant dense<1> : tensor<1x1xui8> as tensor<1x1x!u8>
  %b = qkit.constant dense<2147483647> : tensor<1xi32>
  // expected-error @below {{algorithm 'widened' needs sums that fit 32 bits}}
  %0 = qkit.matmul %x, %w, %b {
      qkit.schedule = #qkit.schedule<widened, pixels = 1, vectors = 1,
                                     task_lines = 1, task_tiles = 1, task_blocks = 1>}
      : (tensor<1x1x!u8>, tensor<1x1x!u8>, tensor<1xi32>) -> tensor<1x1x!u8>
  return %0 : tensor<1x1x!u8>
}

// -----

!u8 = !quant.uniform<u8:f32, 1.0>

func.func @fma_on_codes(%x: tensor<1x1x!u8>) -> tensor<1x1x!u8> {
  %w = qkit.constant dense<1> : tensor<1x1xui8> as tensor<1x1x!u8>
  %b = qkit.constant dense<0> : tensor<1xi32>
  // expected-error @below {{algorithm 'fma' needs float operands}}
  %0 = qkit.matmul %x, %w, %b {
      qkit.schedule = #qkit.schedule<fma, pixels = 1, vectors = 1,
                                     task_lines = 1, task_tiles = 1, task_blocks = 1>}
      : (tensor<1x1x!u8>, tensor<1x1x!u8>, tensor<1xi32>) -> tensor<1x1x!u8>
  return %0 : tensor<1x1x!u8>
}

// -----

func.func @long_sums_on_floats(%x: tensor<1x1xf32>) -> tensor<1x1xf32> {
  %w = qkit.constant dense<1.0> : tensor<1x1xf32>
  %b = qkit.constant dense<0.0> : tensor<1xf32>
  // expected-error @below {{algorithm 'long_sums' needs quantized operands}}
  %0 = qkit.matmul %x, %w, %b {
      qkit.schedule = #qkit.schedule<long_sums, pixels = 1, vectors = 1,
                                     task_lines = 1, task_tiles = 1, task_blocks = 1>}
      : (tensor<1x1xf32>, tensor<1x1xf32>, tensor<1xf32>) -> tensor<1x1xf32>
  return %0 : tensor<1x1xf32>
}

// -----

func.func @depthwise_without_groups(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %w = qkit.constant dense<1.0> : tensor<2x2xf32>
  %b = qkit.constant dense<0.0> : tensor<2xf32>
  // expected-error @below {{algorithm 'depthwise' needs one channel in each group}}
  %0 = qkit.matmul %x, %w, %b {
      qkit.schedule = #qkit.schedule<depthwise, pixels = 1, vectors = 1,
                                     task_lines = 1, task_tiles = 1, task_blocks = 1>}
      : (tensor<1x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  return %0 : tensor<1x2xf32>
}

// -----

func.func @unknown_height(%x: tensor<2x?x4x4xf32>) -> tensor<2x1x1x4xf32> {
  // expected-error @below {{cannot compile shape [2, ?, 4, 4]; run qkit-specialize-shapes first}}
  %0 = qkit.avg_pool %x : (tensor<2x?x4x4xf32>) -> tensor<2x1x1x4xf32>
  return %0 : tensor<2x1x1x4xf32>
}

// -----

func.func @nchw(%x: tensor<1x2x2x2xf32>) -> tensor<1x2x1x1xf32> {
  // expected-error @below {{its layout is not NHWC; run qkit-layout first}}
  %0 = qkit.max_pool %x {layout = #qkit.layout<nchw>} : (tensor<1x2x2x2xf32>) -> tensor<1x2x1x1xf32>
  return %0 : tensor<1x2x1x1xf32>
}

// -----

func.func @weights_from_an_input(%x: tensor<1x2xf32>, %w: tensor<2x2xf32>, %b: tensor<2xf32>)
    -> tensor<1x2xf32> {
  // expected-error @below {{cannot be compiled: its weights and bias are not constants}}
  %0 = qkit.matmul %x, %w, %b : (tensor<1x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  return %0 : tensor<1x2xf32>
}

// -----

func.func @batch_norm(%x: tensor<1x2xf32>, %p: tensor<2xf32>) -> tensor<1x2xf32> {
  // expected-error @below {{cannot be compiled: its parameters are not constants}}
  %0 = qkit.batch_norm %x, %p, %p, %p, %p {epsilon = 1.0 : f32}
      : (tensor<1x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>)
      -> tensor<1x2xf32>
  return %0 : tensor<1x2xf32>
}

// -----

!s8 = !quant.uniform<i8:f32, 1.0>

func.func @signed_input(%x: tensor<1x1x!s8>) -> tensor<1x1x!s8> {
  %w = qkit.constant dense<1> : tensor<1x1xi8> as tensor<1x1x!s8>
  %b = qkit.constant dense<0> : tensor<1xi32>
  // expected-error @below {{its input is signed; run qkit-unsign-activations first}}
  %0 = qkit.matmul %x, %w, %b : (tensor<1x1x!s8>, tensor<1x1x!s8>, tensor<1xi32>) -> tensor<1x1x!s8>
  return %0 : tensor<1x1x!s8>
}

// -----

!q = !quant.uniform<i8:f32:0, {0.5, 1.0}>

func.func @per_axis_activations(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @below {{only constants may be quantized per axis}}
  %0 = qkit.quantize %x : tensor<2xf32> to tensor<2x!q>
  %1 = qkit.dequantize %0 : tensor<2x!q> to tensor<2xf32>
  return %1 : tensor<2xf32>
}

// -----

func.func @reshape_in_kernel(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = qkit.kernel(%x) : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<4xf32>):
    // expected-error @below {{a reshape belongs outside kernels}}
    %1 = qkit.reshape %in {shape = array<i64: 4>} : (tensor<4xf32>) -> tensor<4xf32>
    qkit.yield %1 : tensor<4xf32>
  }
  return %0 : tensor<4xf32>
}

// -----

func.func @concat_with_epilogue(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{a concat takes no such epilogue}}
  %0 = qkit.kernel(%x) : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<4xf32>):
    %1 = qkit.concat %in {axis = 0} : (tensor<4xf32>) -> tensor<4xf32>
    %2 = qkit.relu %1 : tensor<4xf32>
    qkit.yield %2 : tensor<4xf32>
  }
  return %0 : tensor<4xf32>
}

// -----

func.func @constant_in_kernel() -> tensor<4xf32> {
  %0 = qkit.kernel() : () -> tensor<4xf32> {
    %c = qkit.constant dense<1.0> : tensor<4xf32>
    // expected-error @below {{only weights and biases may be constants of a kernel}}
    %1 = qkit.relu %c : tensor<4xf32>
    qkit.yield %1 : tensor<4xf32>
  }
  return %0 : tensor<4xf32>
}

// -----

func.func @list_in_the_batch(%table: tensor<9x4xf32>, %indices: tensor<?xi32>,
                             %lengths: tensor<?xi32>) -> tensor<?x4xf32> {
  // expected-error @below {{it spans the batch; run qkit-specialize-shapes first}}
  %0 = qkit.sparse_lengths_reduce %table, %indices, %lengths
      : (tensor<9x4xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x4xf32>
  return %0 : tensor<?x4xf32>
}

// -----

func.func @computed_segments(%table: tensor<9x4xf32>, %list: tensor<3xi32>) -> tensor<3x4xf32> {
  %lengths = qkit.kernel(%list) : (tensor<3xi32>) -> tensor<3xi32> {
  ^bb0(%in: tensor<3xi32>):
    qkit.yield %in : tensor<3xi32>
  }
  // expected-error @below {{its segments are neither an input nor a constant}}
  %0 = qkit.sparse_lengths_reduce %table, %list, %lengths
      : (tensor<9x4xf32>, tensor<3xi32>, tensor<3xi32>) -> tensor<3x4xf32>
  return %0 : tensor<3x4xf32>
}

// -----

func.func @word_counts_on_three_bytes(%x: tensor<1x24xf32>) -> tensor<1x1xi32> {
  %w = qkit.constant dense<true> : tensor<1x24xi1>
  %0 = qkit.pack_bits %x, %x : (tensor<1x24xf32>, tensor<1x24xf32>) -> tensor<1x24xi1>
  // expected-error @below {{algorithm 'word_counts' needs runs of whole words}}
  %1 = qkit.binary_matmul %0, %w {
      levels = #qkit.levels<zero_one>,
      qkit.schedule = #qkit.schedule<word_counts, pixels = 1, vectors = 1,
                                     task_lines = 1, task_tiles = 1, task_blocks = 1>}
      : (tensor<1x24xi1>, tensor<1x24xi1>) -> tensor<1x1xi32>
  return %1 : tensor<1x1xi32>
}

// -----

func.func @pairs_on_bits(%x: tensor<1x24xf32>) -> tensor<1x1xi32> {
  %w = qkit.constant dense<true> : tensor<1x24xi1>
  %0 = qkit.pack_bits %x, %x : (tensor<1x24xf32>, tensor<1x24xf32>) -> tensor<1x24xi1>
  // expected-error @below {{algorithm 'pairs' needs operands that are not binary}}
  %1 = qkit.binary_matmul %0, %w {
      levels = #qkit.levels<zero_one>,
      qkit.schedule = #qkit.schedule<pairs, pixels = 1, vectors = 1,
                                     task_lines = 1, task_tiles = 1, task_blocks = 1>}
      : (tensor<1x24xi1>, tensor<1x24xi1>) -> tensor<1x1xi32>
  return %1 : tensor<1x1xi32>
}

// -----

func.func @nibbles_on_floats(%x: tensor<1x1xf32>) -> tensor<1x1xf32> {
  %w = qkit.constant dense<1.0> : tensor<1x1xf32>
  %b = qkit.constant dense<0.0> : tensor<1xf32>
  // expected-error @below {{algorithm 'nibbles' needs binary operands}}
  %0 = qkit.matmul %x, %w, %b {
      qkit.schedule = #qkit.schedule<nibbles, pixels = 1, vectors = 1,
                                     task_lines = 1, task_tiles = 1, task_blocks = 1>}
      : (tensor<1x1xf32>, tensor<1x1xf32>, tensor<1xf32>) -> tensor<1x1xf32>
  return %0 : tensor<1x1xf32>
}

// -----

func.func @sum_across_the_batch(%x: tensor<?x2xf32>) -> tensor<?x2xf32> {
  // expected-error @below {{cannot compile shape [?, 2]; run qkit-specialize-shapes first}}
  %0 = qkit.binarize_weights %x {scaling = #qkit.scaling<xnor>, axis = 1}
      : (tensor<?x2xf32>) -> tensor<?x2xf32>
  return %0 : tensor<?x2xf32>
}

// -----

!u8 = !quant.uniform<u8:f32, 1.0>
!s8 = !quant.uniform<i8:f32, 1.0>

func.func @mma_on_a_cpu(%x: tensor<1x1x!u8>) -> tensor<1x1xf32> {
  %w = qkit.constant dense<1> : tensor<1x1xi8> as tensor<1x1x!s8>
  %b = qkit.constant dense<0> : tensor<1xi32>
  // expected-error @below {{algorithm 'mma' needs a GPU}}
  %0 = qkit.matmul %x, %w, %b {
      qkit.schedule = #qkit.schedule<mma, pixels = 16, vectors = 4,
                                     task_lines = 1, task_tiles = 1, task_blocks = 1>}
      : (tensor<1x1x!u8>, tensor<1x1x!s8>, tensor<1xi32>) -> tensor<1x1xf32>
  return %0 : tensor<1x1xf32>
}
