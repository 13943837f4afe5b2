//===- SplitWords.h - 16-bit inputs as two planes of bytes ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOCPU_SPLITWORDS_H
#define QKIT_CONVERSION_QKITTOCPU_SPLITWORDS_H

#include "../Kernels/KernelContext.h"

namespace qkit::codegen {

/// Matrix registers multiply only bytes. But a word is
/// `low + 256 * high - 32768` for two unsigned bytes, so a layer can multiply
/// each plane of those, and leave the constant to its first sums.
class SplitWords {
public:
  /// The words that `split` takes.
  static constexpr int64_t kLanes = 64;

  SplitWords(KernelContext &context, const Layer &layer);

  /// Stores the two bytes of each word at `words`.
  void split(Value words, Value low, Value high) const;
  /// Returns the whole sums of some channels, given those of the planes.
  Value join(Index channel, Value low, Value high) const;

private:
  CodeBuilder &b;
  /// They have 64 bits if the whole sums need them.
  View firstSums;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_QKITTOCPU_SPLITWORDS_H
