//===- SharedMatrix.h - An operand of wgmma ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//
//
// A K-major operand has rows of 32 bytes, in groups of 8. Its descriptor holds,
// with addresses and offsets in units of 16 bytes,
//
//     bits  0-13  the start
//     bits 16-29  the offset of a row's second half, if there is no swizzle
//     bits 32-45  the offset from one group to the next
//     bits 49-51  the base offset, for a pattern that is not aligned
//     bits 62-63  the swizzle: none, or 128, 64 or 32 bytes
//
// The rows of a group are as far apart as the swizzle is wide. It XORs bits 7
// and up of an address into those that choose 16 bytes within that width.
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TEST_EMULATOR_SHAREDMATRIX_H
#define QKIT_TEST_EMULATOR_SHAREDMATRIX_H

#include "SharedMemory.h"

namespace emulator {

class SharedMatrix {
public:
  /// Faults if the descriptor does not give a canonical layout.
  SharedMatrix(Word descriptor, unsigned rows);

  /// Calls `visit` with the address of each half of each row, in order.
  template <typename Visit>
  void forEachChunk(Visit visit) const {
    for (unsigned row = 0; row < rows; ++row) {
      Word first = start + row / 8 * groupStride + row % 8 * rowStride;
      for (Word address : {first, first + halfStride})
        visit(address ^ (address >> 3 & (rowStride - SharedMemory::chunkSize)));
    }
  }

private:
  unsigned rows;
  Word start, groupStride, rowStride, halfStride;
};

} // namespace emulator

#endif // QKIT_TEST_EMULATOR_SHAREDMATRIX_H
