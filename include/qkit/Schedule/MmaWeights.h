//===- MmaWeights.h - Weights for tensor cores ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_SCHEDULE_MMAWEIGHTS_H
#define QKIT_SCHEDULE_MMAWEIGHTS_H

#include "qkit/Numerics/PackedWeights.h"
#include "qkit/Schedule/TensorCores.h"

namespace qkit {

/// Writes the weights into `packed`, which holds `blocks` panels of zeros. They
/// are as they will lie in shared memory:
///
///     [block of channels][stage][row][swizzled chunk]
///
/// Thread `t` of a quad gets the columns `2t` and `2t + 1` of each 8. The rows
/// are permuted so that those add up to *strips* of adjacent channels, which it
/// can store at once, and so that the strips of a quad are adjacent too. With
/// strips of 8, thread 1 has channels 8 to 15 in rows 2, 3, 10, 11, 18, 19, 26
/// and 27, and channels 40 to 47 in the rows 32 further on.
///
/// For `nibble_mma` and `word_mma`, one word has all that a lane needs of 8
/// rows in one step. So a stage is `[step][32 rows][lane][4 words]`, and for
/// `nibble_mma` then the factors, as `[step][32 rows][quad][4 bytes]`.
void packForMma(const Layer &layer, const MmaLayout &layout,
                int64_t stripChannels, MutableArrayRef<char> packed);

/// Returns the weights in 4 bits, if each step of each channel is one group.
std::optional<PackedWeights> findNibbles(const Layer &layer);

/// Returns `[block][channel]` integers: the first sums, or for a binary layer
/// the number of weights that are 1. They are `i32` if all sums fit that.
Tensor packFirstSums(const Layer &layer, const MmaLayout &layout);

/// Returns a row of all stages, with ones where there is a weight.
std::string makeDepthMask(const Layer &layer, const MmaLayout &layout);

/// Returns a convolution for an input whose pixels have `padded` channels where
/// they had `channels`. The new ones meet weights of 0.
Layer padInputChannels(Layer layer, int64_t channels, int64_t padded);

} // namespace qkit

#endif // QKIT_SCHEDULE_MMAWEIGHTS_H
