//===- Sensitivity.h - Ranks roundings by what they cost ------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_SENSITIVITY_H
#define QKIT_QUANTIZER_SENSITIVITY_H

#include "Draft.h"

namespace qkit {

/// The 8-bit roundings of a draft. Those come first that add the most error to
/// its scores for the work that 16 bits would slow down.
struct Ranking {
  std::vector<Promotion> promotions;
  /// What each adds to each of the scores, over their energies.
  std::vector<SmallVector<double>> noise;

  /// Returns how many promotions should bring every score to `wanted` noise, if
  /// errors add up. With the first `done` of them, the noise is `actual`.
  size_t predictCount(size_t done, ArrayRef<double> actual,
                      double wanted) const;
};

/// Measures each rounding's error alone. To compile only once, every rounding
/// is made optional: `x + gate * (round(x) - x)`, where the gate is an input.
Expected<Ranking> rankPromotions(Draft &draft, Samples samples,
                                 const QuantizerOptions &options);

} // namespace qkit

#endif // QKIT_QUANTIZER_SENSITIVITY_H
