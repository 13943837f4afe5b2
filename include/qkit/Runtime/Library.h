//===- Library.h - What a compiled library knows of its model -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_LIBRARY_H
#define QKIT_RUNTIME_LIBRARY_H

#include "qkit/Runtime/Abi.h"
#include "qkit/Runtime/CTypes.h"

namespace qkit {

/// `qkit-compile` defines one of these for the C API to read. Every field has
/// 64 bits.
struct LibraryModel {
  struct Variant {
    const char *target;
    /// An `InstructionSet`.
    int64_t instructions;
    CpuProgram program;
    /// The bytes of the workspace, or 0 if it has slots.
    int64_t fixedWorkspace;

    /// For a GPU, whose entry is of another type: its kernels, whether only
    /// Hopper runs them, and the bytes of each segment of the weights.
    const char *ptx;
    int64_t needsHopper;
    const size_t *segmentBytes;
    size_t segmentCount;
  };

  struct Tie {
    size_t input, output;
    /// At the start, with -1 for the batch.
    const int64_t *shape;
    /// Null for zeros.
    const void *initial;

    /// Whether its output may start where its input does, and so grow in place.
    int64_t appends;
  };

  qkit_signature signature;
  /// The best comes first.
  const Variant *variants;
  size_t variantCount;
  /// In the order of their inputs.
  const Tie *ties;
  size_t tieCount;
};

inline constexpr const char *kLibraryModelSymbol = "qkitLibraryModel";
extern "C" const LibraryModel qkitLibraryModel;

/// Writes the shape that an input of so many bytes has. Returns false if it has
/// several free sizes.
inline bool deduceShape(const qkit_port &port, size_t bytes, int64_t *shape) {
  int64_t *free = nullptr;
  size_t fixedBytes = port.element_size;
  for (size_t axis = 0; axis < port.rank; ++axis) {
    shape[axis] = port.shape[axis];
    if (shape[axis] >= 0)
      fixedBytes *= shape[axis];
    else if (free)
      return false;
    else
      free = &shape[axis];
  }
  if (free)
    *free = fixedBytes ? static_cast<int64_t>(bytes / fixedBytes) : 0;
  return bytes <= INT64_MAX;
}

} // namespace qkit

#endif // QKIT_RUNTIME_LIBRARY_H
