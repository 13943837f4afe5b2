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

func.func private @schedule_odd_warp_tile() attributes {
  // expected-error @below {{16, 32 or 64 pixels by 4 or 8 vectors, but got 24 by 4}}
  a = #qkit.schedule<mma, pixels = 24, vectors = 4, task_lines = 1,
                     task_tiles = 1, task_blocks = 1>}

// -----

func.func private @schedule_too_many_warps() attributes {
  // expected-error @below {{up to 8 tiles, 1, 2 or 4 each way, but got 1 by 4 by 4}}
  a = #qkit.schedule<mma, pixels = 16, vectors = 4, task_lines = 1,
                     task_tiles = 4, task_blocks = 4>}

// -----

func.func private @schedule_too_much_shared_memory() attributes {
  // expected-error @below {{expects a ring of up to 98304 bytes, but got 110592}}
  a = #qkit.schedule<mma, pixels = 64, vectors = 4, task_lines = 1,
                     task_tiles = 4, task_blocks = 1, stage_bytes = 128>}

// -----

func.func private @schedule_large_warpgroup_tile() attributes {
  // expected-error @below {{or of 128 by up to 16, but got 128 by 32}}
  a = #qkit.schedule<wgmma, pixels = 128, vectors = 32, task_lines = 1,
                     task_tiles = 1, task_blocks = 1>}

// -----

func.func private @schedule_too_many_sums() attributes {
  // expected-error @below {{up to 2 tiles, 1, 2 or 4 each way, but got 1 by 2 by 2}}
  a = #qkit.schedule<wgmma, pixels = 64, vectors = 32, task_lines = 1,
                     task_tiles = 2, task_blocks = 2>}

// -----

func.func private @schedule_one_slot() attributes {
  // expected-error @below {{expects 2 to 32 slots for stages of 32, 64 or 128 bytes, but got 1 for 64}}
  a = #qkit.schedule<mma, pixels = 16, vectors = 4, task_lines = 1,
                     task_tiles = 1, task_blocks = 1, slots = 1>}

// -----

func.func private @schedule_odd_stage() attributes {
  // expected-error @below {{but got 3 for 96}}
  a = #qkit.schedule<mma, pixels = 16, vectors = 4, task_lines = 1,
                     task_tiles = 1, task_blocks = 1, stage_bytes = 96>}

// -----

func.func private @schedule_slots_for_floats() attributes {
  // expected-error @below {{expects slots and stages only on tensor cores}}
  a = #qkit.schedule<fma, pixels = 16, vectors = 4, task_lines = 1,
                     task_tiles = 1, task_blocks = 1, slots = 4>}

// -----

func.func private @schedule_no_splits() attributes {
  // expected-error @below {{expects 1 to 64 splits, but got 0}}
  a = #qkit.schedule<mma, pixels = 16, vectors = 4, task_lines = 1,
                     task_tiles = 1, task_blocks = 1, splits = 0>}

// -----

func.func private @schedule_split_bits() attributes {
  // expected-error @below {{splits}}
  a = #qkit.schedule<bit_mma, pixels = 16, vectors = 4, task_lines = 1,
                     task_tiles = 1, task_blocks = 1, splits = 2>}

// -----

func.func private @schedule_split_floats() attributes {
  // expected-error @below {{expects splits only for 'mma'}}
  a = #qkit.schedule<fma, pixels = 16, vectors = 4, task_lines = 1,
                     task_tiles = 1, task_blocks = 1, splits = 2>}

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

// expected-error @below {{expects 'qkit.segments' to be an array<i64> of sizes, but got 1}}
module @segments_not_an_array attributes {qkit.segments = 1} {}

// -----

// expected-error @below {{expects 'qkit.preferred' to be a dictionary of arrays of #qkit.schedule}}
func.func private @preferred_not_schedules() attributes {qkit.preferred = {conv = [1]}}

// -----

// expected-error @below {{expects 'qkit.target' to be the name of a target, but got "z80"}}
func.func private @unknown_target() attributes {qkit.target = "z80"}

// -----

// expected-error @below {{expects a first channel and a total in the workspace}}
func.func private @channels_of_a_result() attributes {a = #qkit.buffer<result 0, channels = [0, 8]>}

// -----

// expected-error @below {{expects a first channel and a total in the workspace}}
func.func private @channels_of_a_ring() attributes {a = #qkit.buffer<ring 0, channels = [0, 8]>}

// -----

// expected-error @below {{expects a first channel and a total in the workspace}}
func.func private @channels_without_a_total() attributes {a = #qkit.buffer<workspace 0, channels = [0]>}

// -----

// expected-error @below {{expects a first channel and a total in the workspace}}
func.func private @channels_before_the_first() attributes {a = #qkit.buffer<workspace 0, channels = [-1, 8]>}

// -----

// expected-error @below {{expects a first channel and a total in the workspace}}
func.func private @channels_past_the_total() attributes {a = #qkit.buffer<workspace 0, channels = [8, 8]>}

// -----

// expected-error @below {{expects 'qkit.thread_memory' to be a positive i64, but got 0}}
module attributes {qkit.thread_memory = 0} {}

// -----

// expected-error @below {{expects up to 16 pixels by 4 vectors for 'tiles'}}
func.func private @tile_of_tiles() attributes {a = #qkit.schedule<tiles, pixels = 17, vectors = 2,
    task_lines = 1, task_tiles = 1, task_blocks = 1>}

// -----

// expected-error @below {{expects up to 16 pixels for 'quad_taps'}}
func.func private @tile_of_quad_taps() attributes {a = #qkit.schedule<quad_taps, pixels = 17, vectors = 1,
    task_lines = 1, task_tiles = 1, task_blocks = 1>}

// -----

// expected-error @below {{expects up to 16 pixels by 2 vectors for 'paired_taps'}}
func.func private @tile_of_paired_taps() attributes {a = #qkit.schedule<paired_taps, pixels = 4, vectors = 1,
    task_lines = 1, task_tiles = 1, task_blocks = 1>}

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

// -----

func.func private @distribution_descends() attributes {
  // expected-error @below {{expects ascending values, with a positive count for each}}
  a = #qkit.distribution<average = <0.0, 2.0>, mean = 1.0 : f32, deviation = 1.0 : f32,
                         values = [3.0, 0.0], counts = [1, 1]>}

// -----

func.func private @distribution_lacks_a_count() attributes {
  // expected-error @below {{expects ascending values, with a positive count for each}}
  a = #qkit.distribution<average = <0.0, 2.0>, mean = 1.0 : f32, deviation = 1.0 : f32,
                         values = [0.0, 3.0], counts = [1]>}

// -----

func.func private @distribution_empty_bin() attributes {
  // expected-error @below {{expects ascending values, with a positive count for each}}
  a = #qkit.distribution<average = <0.0, 2.0>, mean = 1.0 : f32, deviation = 1.0 : f32,
                         values = [0.0, 3.0], counts = [1, 0]>}

// -----

func.func @range_for_a_distribution(%x: tensor<4x2xf32>) {
  // expected-error @below {{expects 'qkit.distribution' to be a #qkit.distribution}}
  %0 = qkit.relu %x {qkit.distribution = #qkit.range<0.0, 1.0>} : tensor<4x2xf32>
  return
}

// -----

func.func @too_few_channels(%x: tensor<4x2xf32>) {
  // expected-error @below {{expects 'qkit.channels' to be two finite floats for each channel}}
  %0 = qkit.relu %x {qkit.channels = array<f32: 0.0, 1.0>} : tensor<4x2xf32>
  return
}

// -----

func.func @infinite_gain(%x: tensor<4x2xf32>) {
  // expected-error @below {{expects 'qkit.gains' to be a finite float for each channel}}
  %0 = qkit.relu %x {qkit.gains = array<f32: 1.0, 0x7F800000>} : tensor<4x2xf32>
  return
}

// -----

func.func @four_weight_bits(%x: tensor<4x2xf32>) {
  // expected-error @below {{expects 'qkit.weight_bits' to be 8, 16 or 32, but got 4}}
  %0 = qkit.relu %x {qkit.weight_bits = 4} : tensor<4x2xf32>
  return
}

// -----

func.func @reason_not_a_string(%x: tensor<4x2xf32>) {
  // expected-error @below {{expects 'qkit.reason' to be a string, but got 1}}
  %0 = qkit.relu %x {qkit.reason = 1} : tensor<4x2xf32>
  return
}

// -----

// expected-error @below {{expects 'qkit.bits' to be 8 or 16, but got 32}}
func.func private @argument_bits(tensor<4x2xf32> {qkit.bits = 32})

// -----

// expected-error @below {{expects 'qkit.name' to be a string, but got 1}}
func.func private @argument_name(tensor<4x2xf32> {qkit.name = 1})

// -----

// expected-error @below {{expects 'qkit.dims' to be an array of names}}
func.func private @argument_dims(tensor<4x2xf32> {qkit.dims = "N"})

// -----

// expected-error @below {{expects 'qkit.offsets' to be a finite float for each channel}}
func.func private @scalar_has_no_channels(tensor<f32> {qkit.offsets = array<f32: 1.0>})

// -----

// expected-error @below {{has unknown attribute 'qkit.bist'}}
func.func private @misspelled_on_argument(tensor<4xf32> {qkit.bist = 16})

// -----

// expected-error @below {{a #qkit.extent}}
func.func private @extent_is_a_string(tensor<?xi32> {qkit.extent = "own"})

// -----

// expected-error @below {{expects 'qkit.same_size' to be an array<i64> of the tensor's axes}}
func.func private @same_size_past_the_rank(tensor<?xf32> {qkit.same_size = array<i64: 1>})

// -----

// expected-error @below {{expects 'qkit.metadata' to be a dictionary of strings}}
module @metadata_of_numbers attributes {qkit.metadata = {version = 1}} {}

// -----

// expected-error @below {{expects 'qkit.quality' to be a #qkit.quality}}
func.func private @quality_is_a_number() -> (tensor<2xf32> {qkit.quality = 30.0})

// -----

// expected-error @below {{expects at least one sample, but got 0}}
#quality_of_nothing = #qkit.quality<sqnr = 1.0, part_sqnr = 1.0, sample_sqnr = 1.0, samples = 0, optimistic = true>

// -----

// expected-error @below {{expects runners-up that are not negative}}
#negative_runner_up = #qkit.distribution<average = <0.0, 2.0>, mean = 1.0, deviation = 1.0, values = [0.0], counts = [3], runners_up = [-1.0]>
