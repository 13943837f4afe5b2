// RUN: qkit-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{expects finite bounds in order, but got 2.000000e+00 and 1.000000e+00}}
func.func private @range_reversed() attributes {qkit.range = #qkit.range<2.0, 1.0>}

// -----

// expected-error @below {{expects finite bounds in order}}
func.func private @range_beyond_f32() attributes {qkit.range = #qkit.range<0.0, 1.0e39>}

// -----

// expected-error @+2 {{unknown algorithm 'winograd'}}
// expected-error @below {{failed to parse Qkit_ScheduleAttr parameter 'algorithm'}}
func.func private @schedule_unknown_algorithm() attributes {a = #qkit.schedule<winograd>}

// -----

func.func private @schedule_tile_too_wide() attributes {
  // expected-error @below {{expects a tile of 1 to 32 pixels by 1 to 8 vectors, but got 33 by 1}}
  a = #qkit.schedule<fma, pixels = 33, vectors = 1, task_lines = 1, task_tiles = 1, task_blocks = 1>}

// -----

func.func private @schedule_empty_task() attributes {
  // expected-error @below {{expects a task's extents to be in [1, 2^31), but got 0}}
  a = #qkit.schedule<fma, pixels = 1, vectors = 1, task_lines = 1, task_tiles = 0, task_blocks = 1>}

// -----

// expected-error @below {{expects a result's index or an aligned offset, but got 32}}
func.func private @buffer_unaligned() attributes {a = #qkit.buffer<workspace 32>}

// -----

// expected-error @below {{expects a result's index or an aligned offset, but got -1}}
func.func private @buffer_negative_index() attributes {a = #qkit.buffer<result -1>}

// -----

// expected-error @below {{expects a halo to be four sizes in the workspace}}
func.func private @buffer_halo_on_result() attributes {a = #qkit.buffer<result 0, halo = [1, 1, 1, 1]>}

// -----

// expected-error @below {{expects a halo to be four sizes in the workspace}}
func.func private @buffer_short_halo() attributes {a = #qkit.buffer<workspace 0, halo = [1, 1]>}

// -----

// expected-error @below {{expects 'qkit.weights' to be a dense resource, but got 1}}
module @weights_not_a_resource attributes {qkit.weights = 1} {}

// -----

// expected-error @below {{expects 'qkit.target' to be the name of a target, but got "z80"}}
func.func private @unknown_target() attributes {qkit.target = "z80"}

// -----

// expected-error @below {{expects 'qkit.chunk' to be a positive i64, but got 0}}
func.func private @empty_chunk() attributes {qkit.chunk = 0}

// -----

// expected-error @below {{expects 'qkit.workspace' to be a positive i64, but got 64 : i32}}
func.func private @narrow_workspace() attributes {qkit.workspace = 64 : i32}

// -----

func.func @observed_not_a_range(%x: tensor<4xf32>) {
  // expected-error @below {{expects 'qkit.observed' to be a #qkit.range, but got 1}}
  %0 = qkit.relu %x {qkit.observed = 1} : tensor<4xf32>
  return
}

// -----

func.func @schedule_on_relu(%x: tensor<4xf32>) {
  // expected-error @below {{expects 'qkit.schedule' to be a #qkit.schedule on a convolution or matmul}}
  %0 = qkit.relu %x {
      qkit.schedule = #qkit.schedule<fma, pixels = 1, vectors = 1,
                                     task_lines = 1, task_tiles = 1, task_blocks = 1>}
      : tensor<4xf32>
  return
}

// -----

func.func @misspelled(%x: tensor<4xf32>) {
  // expected-error @below {{has unknown attribute 'qkit.rnage'}}
  %0 = qkit.relu %x {qkit.rnage = #qkit.range<0.0, 1.0>} : tensor<4xf32>
  return
}
