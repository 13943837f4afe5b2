//===- StateSpace.h - From addresses to the host's bytes --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TEST_EMULATOR_STATESPACE_H
#define QKIT_TEST_EMULATOR_STATESPACE_H

#include "Error.h"
#include "Statement.h"
#include "Warp.h"

namespace emulator {

enum class Space { Global, Shared, Local, Param, Generic };
enum class Access { Read, Write, Atomic };

/// Constants live in global memory. Without a modifier, the space is generic.
inline Space takeSpace(Statement &statement) {
  if (statement.take("const"))
    return Space::Global;
  // A block is a cluster by itself.
  if (std::optional<unsigned> isCluster =
          statement.takeAny({"shared::cta", "shared::cluster"})) {
    statement.requireTarget(*isCluster ? 90 : 0, 78);
    return Space::Shared;
  }
  std::optional<unsigned> index =
      statement.takeAny({"global", "shared", "local", "param"});
  return index ? Space(*index) : Space::Generic;
}

/// The generic address of a space's first byte. Global addresses are generic.
inline Word getWindow(Space space) { return Word(space) << 58; }

inline void checkAlignment(Word address, unsigned size) {
  if (address & (size - 1))
    fail(CUDA_ERROR_MISALIGNED_ADDRESS, "access of ", size,
         " bytes is misaligned by ", address % size);
}

/// Checks an access of any size and alignment.
std::byte *accessGlobal(Warp &warp, Word address, unsigned size, Access kind);

/// Shows an access to shared memory to the block's counter, if it has one.
void countShared(Warp &warp, unsigned lane, Word address, unsigned size,
                 Access kind);

/// Checks one lane's access, whose size is a power of two.
std::byte *access(Warp &warp, unsigned lane, Space space, Word address,
                  unsigned size, Access kind);

} // namespace emulator

#endif // QKIT_TEST_EMULATOR_STATESPACE_H
