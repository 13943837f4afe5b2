//===- PendingProducts.h - The unfinished wgmma of a warp -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TEST_EMULATOR_PENDINGPRODUCTS_H
#define QKIT_TEST_EMULATOR_PENDINGPRODUCTS_H

#include "SharedMatrix.h"

#include <deque>

namespace emulator {

/// A product is computed when it starts. Until a wait covers it, this keeps
/// others away from its accumulators and its operands.
class PendingProducts {
public:
  PendingProducts(SharedMemory &shared, unsigned warp)
      : shared(shared), warp(warp) {}

  void reset(Register registerCount);

  void fence() { isFenced = true; }
  void start(const std::vector<Register> &accumulators, const SharedMatrix &a,
             const SharedMatrix &b);
  void commit() { ++openGroup; }
  /// Finishes all but the `keptGroups` latest groups.
  void wait(uint64_t keptGroups);

  bool isEmpty() const { return operands.empty(); }
  /// Faults if any is the accumulator of an unfinished product.
  void checkAccess(const std::vector<Register> &registers) const;

  /// Adds to a hash of what the four warps of a warpgroup must do alike.
  void sign(Word value) {
    signature = (signature + value) * 0x9E3779B97F4A7C15;
  }
  Word getSignature() const { return signature; }

private:
  struct Operand {
    SharedMatrix matrix;
    uint32_t group;
  };

  SharedMemory &shared;
  unsigned warp;
  bool isFenced = false;
  /// Groups are numbered from 1.
  uint32_t openGroup = 1;
  /// For each register, the latest group that accumulates in it.
  std::vector<uint32_t> groups;
  std::deque<Operand> operands;
  Word signature = 0;
};

} // namespace emulator

#endif // QKIT_TEST_EMULATOR_PENDINGPRODUCTS_H
