// RUN: qkit-opt %s --convert-qkit-to-cpu --split-input-file --verify-diagnostics

// expected-error @below {{expects a model to be exactly one func.func}}
module {
  func.func private @first()
  func.func private @second()
}

// -----

func.func @not_fused(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{is outside a kernel; run qkit-fuse first}}
  %0 = qkit.relu %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// expected-error @below {{is not scheduled; run qkit-schedule first}}
func.func @not_scheduled(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}

// -----

// expected-error @below {{has no memory plan; run qkit-plan-memory first}}
func.func @not_planned(%x: tensor<4xf32>)
    -> tensor<4xf32> attributes {qkit.chunk = 1, qkit.target = "generic"} {
  return %x : tensor<4xf32>
}

// -----

// expected-error @below {{has no memory plan; run qkit-plan-memory first}}
func.func @kernel_without_buffer(%x: tensor<4xf32>) -> tensor<4xf32>
    attributes {qkit.chunk = 1, qkit.target = "generic", qkit.workspace = 64} {
  %0 = qkit.kernel(%x) : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<4xf32>):
    qkit.yield %in : tensor<4xf32>
  }
  return %0 : tensor<4xf32>
}

// -----

func.func @buffer_past_the_workspace(%x: tensor<17xf32>) -> tensor<17xf32>
    attributes {qkit.chunk = 1, qkit.target = "generic", qkit.workspace = 128} {
  // expected-error @below {{has a buffer outside the results and the workspace}}
  %0 = qkit.kernel(%x) {buffer = #qkit.buffer<workspace 64>} : (tensor<17xf32>) -> tensor<17xf32> {
  ^bb0(%in: tensor<17xf32>):
    qkit.yield %in : tensor<17xf32>
  }
  return %0 : tensor<17xf32>
}

// -----

func.func @buffer_past_the_results(%x: tensor<17xf32>) -> tensor<17xf32>
    attributes {qkit.chunk = 1, qkit.target = "generic", qkit.workspace = 128} {
  // expected-error @below {{has a buffer outside the results and the workspace}}
  %0 = qkit.kernel(%x) {buffer = #qkit.buffer<result 1>} : (tensor<17xf32>) -> tensor<17xf32> {
  ^bb0(%in: tensor<17xf32>):
    qkit.yield %in : tensor<17xf32>
  }
  return %0 : tensor<17xf32>
}

// -----

func.func @scratch_past_the_workspace(%x: tensor<9xf32>) -> tensor<9xf32>
    attributes {qkit.chunk = 1, qkit.target = "generic", qkit.workspace = 128} {
  // expected-error @below {{has a buffer outside the results and the workspace}}
  %0 = qkit.kernel(%x) {buffer = #qkit.buffer<result 0>, scratch = #qkit.buffer<workspace 64>}
      : (tensor<9xf32>) -> tensor<9xf32> {
  ^bb0(%in: tensor<9xf32>):
    %1 = qkit.binarize_weights %in {scaling = #qkit.scaling<xnor>}
        : (tensor<9xf32>) -> tensor<9xf32>
    qkit.yield %1 : tensor<9xf32>
  }
  return %0 : tensor<9xf32>
}

// -----

// expected-error @below {{is scheduled for 'cuda', which is not a CPU}}
func.func @for_a_gpu(%x: tensor<4xf32>)
    -> tensor<4xf32> attributes {qkit.chunk = 1, qkit.target = "cuda"} {
  return %x : tensor<4xf32>
}

// -----

func.func @ring_without_a_reader(%x: tensor<1x2x2x4xf32>) -> tensor<1x2x2x4xf32>
    attributes {qkit.chunk = 1, qkit.target = "generic", qkit.workspace = 2048} {
  // expected-error @below {{cannot pass its rows through a ring}}
  %0 = qkit.kernel(%x) {buffer = #qkit.buffer<ring 0>}
      : (tensor<1x2x2x4xf32>) -> tensor<1x2x2x4xf32> {
  ^bb0(%in: tensor<1x2x2x4xf32>):
    qkit.yield %in : tensor<1x2x2x4xf32>
  }
  return %0 : tensor<1x2x2x4xf32>
}

// -----

func.func @channels_without_a_concat(%x: tensor<1x2x2x4xf32>) -> tensor<1x2x2x4xf32>
    attributes {qkit.chunk = 1, qkit.target = "generic", qkit.workspace = 2048} {
  // expected-error @below {{has channels outside those of a concat}}
  %0 = qkit.kernel(%x) {buffer = #qkit.buffer<workspace 0, channels = [0, 8]>}
      : (tensor<1x2x2x4xf32>) -> tensor<1x2x2x4xf32> {
  ^bb0(%in: tensor<1x2x2x4xf32>):
    qkit.yield %in : tensor<1x2x2x4xf32>
  }
  return %0 : tensor<1x2x2x4xf32>
}

// -----

!pixel = tensor<1x1x1x1xf32>

func.func @padding_without_a_halo(%x: !pixel) -> tensor<1x2x1x1xf32>
    attributes {qkit.chunk = 1, qkit.target = "generic", qkit.workspace = 2048} {
  // expected-error @below {{pads by more than its input's halo}}
  %0 = qkit.kernel(%x) {
      buffer = #qkit.buffer<result 0>,
      schedule = #qkit.schedule<fma, pixels = 1, vectors = 1,
                                task_lines = 1, task_tiles = 1, task_blocks = 1>}
      : (!pixel) -> tensor<1x2x1x1xf32> {
  ^bb0(%in: !pixel):
    %w = qkit.constant dense<1.0> : !pixel
    %b = qkit.constant dense<0.0> : tensor<1xf32>
    %y = qkit.conv %in, %w, %b {pads = array<i64: 1, 0, 0, 0>}
        : (!pixel, !pixel, tensor<1xf32>) -> tensor<1x2x1x1xf32>
    qkit.yield %y : tensor<1x2x1x1xf32>
  }
  return %0 : tensor<1x2x1x1xf32>
}
