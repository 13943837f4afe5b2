//===- Strips.h - Pixels in the rows of matrix registers ------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_SCHEDULE_STRIPS_H
#define QKIT_SCHEDULE_STRIPS_H

#include "qkit/Numerics/Tensor.h"

namespace qkit {

/// A matrix register loads a *strip*: pixels whose inputs are one stride apart.
/// Where the next line's input is a whole number of strides away, a strip can
/// run on into it, past *positions* that are no pixel. This image of 3 by 7,
/// whose input has a halo, takes two strips of 13 instead of three of 7:
///
///     a a a a a a a . .
///     a a a a b b b . .
///     b b b b b b b
///
/// A *span* is all that strips run through: a line, an image or the batch.
struct Strips {
  /// Takes the result's extents without the channels, and the strides of the
  /// input along those. Picks the spans that need the fewest strips.
  Strips(ArrayRef<int64_t> extents, ArrayRef<int64_t> strides,
         int64_t mostRows);

  /// For each axis of a span, the positions from one coordinate to the next.
  Shape pitches;
  /// The positions of a span, and those of a strip.
  int64_t length, rows;
  /// The strips of all spans.
  int64_t count;
};

} // namespace qkit

#endif // QKIT_SCHEDULE_STRIPS_H
