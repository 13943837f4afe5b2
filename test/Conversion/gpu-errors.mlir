// RUN: qkit-opt %s --convert-qkit-to-gpu --split-input-file --verify-diagnostics

// expected-error @below {{is not scheduled; run qkit-schedule first}}
func.func @not_scheduled(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}

// -----

// expected-error @below {{is scheduled for 'avx2', which is not a GPU}}
func.func @for_a_cpu(%x: tensor<4xf32>)
    -> tensor<4xf32> attributes {qkit.chunk = 1, qkit.target = "avx2"} {
  return %x : tensor<4xf32>
}

// -----

// expected-error @below {{has no memory plan; run qkit-plan-memory first}}
func.func @not_planned(%x: tensor<4xf32>)
    -> tensor<4xf32> attributes {qkit.chunk = 1, qkit.target = "cuda"} {
  return %x : tensor<4xf32>
}

// -----

func.func @needless_scratch(%x: tensor<4xf32>) -> tensor<4xf32>
    attributes {qkit.chunk = 1, qkit.target = "cuda", qkit.workspace = 64} {
  // expected-error @below {{has scratch memory, but only one phase}}
  %0 = qkit.kernel(%x) {buffer = #qkit.buffer<result 0>, scratch = #qkit.buffer<workspace 0>}
      : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<4xf32>):
    qkit.yield %in : tensor<4xf32>
  }
  return %0 : tensor<4xf32>
}
