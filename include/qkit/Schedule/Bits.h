//===- Bits.h - What a binary kernel needs to count -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_SCHEDULE_BITS_H
#define QKIT_SCHEDULE_BITS_H

#include "qkit/Numerics/Tensor.h"
#include "qkit/Numerics/Window.h"

#include <vector>

// A binary kernel only counts `m`, the bits in which a window and a filter
// differ. Padding and spare bits are 0. With `K` weights, of which `p` are 1:
//
//     sum = p - m                       for inputs of 0 and 1
//     sum = K - 2 * m + the weights     for inputs of -1 and 1, where a padded
//           that lie on padding         tap has counted as -1 and not as 0
//
// All but `m` is known when compiling, and is called a *base* here.

namespace qkit {

/// Packs bytes of 0 and 1 along the last axis, the first in the lowest bit.
Tensor packBits(const Tensor &bits);

/// Returns 32 bytes for each value of an input byte: minus how many bits of its
/// low nibble differ from each of the 16 nibbles, and then the same for its
/// high one. So the input picks a table, and a vector of weights indexes it.
std::string makeNibbleTables();

/// The windows along one axis of an image, grouped by which taps they keep.
struct WindowClasses {
  /// One class, which keeps the only tap.
  WindowClasses() : taps{{0, 1}} {}
  WindowClasses(WindowAxis axis, int64_t inputSize, int64_t outputSize);

  /// For each class, the first tap in the image, and the end of those.
  std::vector<std::pair<int64_t, int64_t>> taps;
  std::vector<int32_t> classOfOutput;
};

/// These take weights as bytes of 0 and 1, `[O, KH, KW, C]`, and return i32s.
/// The first gives `[O]`, and the second `[row class, column class, O]`.
Tensor computeUnsignedBases(const Tensor &weights);
Tensor computeSignedBases(const Tensor &weights, const WindowClasses &rows,
                          const WindowClasses &columns);

} // namespace qkit

#endif // QKIT_SCHEDULE_BITS_H
