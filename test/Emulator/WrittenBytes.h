//===- WrittenBytes.h - The bytes that a graph has written ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TEST_EMULATOR_WRITTENBYTES_H
#define QKIT_TEST_EMULATOR_WRITTENBYTES_H

#include "Type.h"

#include <algorithm>
#include <array>
#include <unordered_map>

namespace emulator {

class WrittenBytes {
public:
  void add(Word address, uint64_t size) {
    visit(address, size, [](Word &bits, Word mask) { bits |= mask; });
  }

  bool containsAny(Word address, uint64_t size) {
    Word found = 0;
    visit(address, size, [&](Word bits, Word mask) { found |= bits & mask; });
    return found != 0;
  }

private:
  /// Calls `function` with each word that has bits for these bytes.
  template <typename Function>
  void visit(Word address, uint64_t size, Function function) {
    for (Word end = address + size, count; address < end; address += count) {
      count = std::min(end - address, 64 - address % 64);
      function(pages[address / 4096][address / 64 % 64],
               ~Word(0) >> (64 - count) << address % 64);
    }
  }

  /// A bit for each byte.
  std::unordered_map<Word, std::array<Word, 64>> pages;
};

/// How a kernel of a graph stands to the earlier ones.
struct Overlap {
  /// Null if no kernel of the graph starts early.
  WrittenBytes *written = nullptr;
  /// Whether they may run until this one passes griddepcontrol.wait.
  bool startsEarly = false;
};

} // namespace emulator

#endif // QKIT_TEST_EMULATOR_WRITTENBYTES_H
