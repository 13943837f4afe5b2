//===- Levelling.h - Making tokens easy to round --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_NUMERICS_LEVELLING_H
#define QKIT_NUMERICS_LEVELLING_H

#include "qkit/Numerics/Quantization.h"

namespace qkit {

/// What is done to a token before it gets a scale of its own. A transformer's
/// tokens have a few channels that are far larger than the rest, and would take
/// all the codes. So each channel loses its centre and is multiplied by its
/// gain, and a Hadamard transform then mixes each `block` of them.
struct Levelling {
  void apply(MutableArrayRef<float> token) const;

  /// Changes a matmul so that it gives the same results on levelled tokens,
  /// if those are also multiplied by `factor`.
  void undoIn(FloatLayer &layer, float factor) const;

  /// Either is empty if it changes nothing.
  std::vector<float> centres, gains;
  int64_t block = 1;
};

/// Estimates the noise that rounding would add to some matmuls of one input,
/// for several levellings, and returns the simplest that is about the best.
///
/// `tokens` has some rows of that input. If `ranges` has those of its channels,
/// one static scale competes too. Nothing is returned if that wins. The
/// weights are to have 8 or 4 `weightBits`.
std::optional<Levelling> chooseLevelling(const Tensor &tokens,
                                         ArrayRef<FloatLayer> readers,
                                         ArrayRef<Range> ranges,
                                         int weightBits);

} // namespace qkit

#endif // QKIT_NUMERICS_LEVELLING_H
