//===- CTypes.h - The types of the C API ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_CTYPES_H
#define QKIT_RUNTIME_CTYPES_H

// `qkit-compile` copies what is between the two markers into each header.
// NOLINTBEGIN
#include <stddef.h>
#include <stdint.h>

// All models share these types.
#ifndef QKIT_C_TYPES
#define QKIT_C_TYPES

typedef enum qkit_status {
  QKIT_OK = 0,
  QKIT_NO_MEMORY = 1,
  /// The library has no target that this CPU can run.
  QKIT_UNSUPPORTED_CPU = 2,
  /// A null or misaligned pointer, an output or a workspace that overlaps
  /// another buffer, or a thread count that is out of range.
  QKIT_BAD_ARGUMENT = 3,
  /// The size of an input or output does not suit its shape, or the shapes do
  /// not suit the model.
  QKIT_BAD_SIZE = 4,
  QKIT_SMALL_WORKSPACE = 5,
  /// An index is outside its table.
  QKIT_BAD_INDEX = 6,
  /// Lengths, offsets or weights do not match their indices.
  QKIT_BAD_BAGS = 7,
  /// A row cannot be quantized: it is not finite, or its range is too wide.
  QKIT_BAD_ROW = 8,
  /// There is no NVIDIA driver for CUDA 12 or later.
  QKIT_NO_DRIVER = 9,
  /// There is no such GPU, or the library has no target that it can run.
  QKIT_UNSUPPORTED_GPU = 10,
  /// A call to the driver has failed.
  QKIT_GPU_FAILURE = 11
} qkit_status;

/// An input or output. Its elements are dense, in row-major order.
typedef struct qkit_port {
  /// As in the source model, and as NumPy calls it, such as "float32".
  const char *name, *type;
  size_t element_size, rank;
  /// A size of -1 is free, such as that of the batch or of a sequence.
  const int64_t *shape;
} qkit_port;

typedef struct qkit_signature {
  size_t input_count, output_count;
  const qkit_port *inputs, *outputs;
} qkit_signature;

/// Sizes are in bytes.
typedef struct qkit_input {
  const void *data;
  size_t size;
} qkit_input;

typedef struct qkit_output {
  void *data;
  size_t size;
} qkit_output;

#endif // QKIT_C_TYPES
// NOLINTEND

#endif // QKIT_RUNTIME_CTYPES_H
