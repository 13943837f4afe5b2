//===- TensorMap.h - What the copy engine knows of a tensor ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TEST_EMULATOR_TENSORMAP_H
#define QKIT_TEST_EMULATOR_TENSORMAP_H

#include "Type.h"

#include <array>

namespace emulator {

/// The emulator's own contents of a `CUtensorMap`, for tensors of bytes. Axes
/// count from the innermost.
struct TensorMap {
  static constexpr uint32_t validTag = 0x70616D74;
  static constexpr unsigned mostAxes = 4;

  uint32_t tag, rank;
  Word address;
  std::array<Word, mostAxes> sizes, strides;
  std::array<uint8_t, mostAxes> steps;
  /// For im2col: how far the first taps' box lies from each end of an axis.
  std::array<int8_t, mostAxes> lower, upper;
  /// The box in shared memory, whose rows are as wide as their swizzle.
  uint32_t rows, rowBytes;
  bool isIm2col;
};

} // namespace emulator

#endif // QKIT_TEST_EMULATOR_TENSORMAP_H
