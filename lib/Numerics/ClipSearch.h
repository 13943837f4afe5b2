//===- ClipSearch.h - Clipping methods that try many ranges ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_NUMERICS_CLIPSEARCH_H
#define QKIT_NUMERICS_CLIPSEARCH_H

#include "qkit/Numerics/Quantization.h"

namespace qkit {

/// A value, and how often it was seen.
struct Mass {
  float value;
  int64_t count;
};

/// In both searches, `masses` ascend, and `bounds` holds them all and 0, and is
/// not `[0, 0]`. The result lies within `bounds`.
Range minimizeSquaredError(ArrayRef<Mass> masses, Range bounds, int bits,
                           bool symmetric);
Range minimizeDivergence(ArrayRef<Mass> masses, Range bounds, int bits);

/// Returns the part of `range` whose magnitude is at most `limit`.
inline Range limitMagnitude(Range range, float limit) {
  return {std::max(range.min, -limit), std::min(range.max, limit)};
}

} // namespace qkit

#endif // QKIT_NUMERICS_CLIPSEARCH_H
