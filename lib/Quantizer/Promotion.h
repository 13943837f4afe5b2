//===- Promotion.h - Finds the roundings that need more bits --------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_PROMOTION_H
#define QKIT_QUANTIZER_PROMOTION_H

#include "Budget.h"
#include "Draft.h"

namespace qkit {

/// A draft, and how it fared.
struct Attempt {
  std::unique_ptr<Draft> draft;
  Verdict verdict;
};

/// Quantizes an equalized model, again and again, with other promotions.
struct PromotionSearch {
  /// Promotes as little as it finds will meet `budget`.
  Expected<Attempt> meetBudget(const Budget &budget) const;

  /// Promotes, if that is automatic, as little as it finds will leave no part
  /// of an output ruined.
  Expected<Attempt> avoidRuin() const;

  Expected<Attempt> attempt(ArrayRef<Promotion> promotions) const;

  const Model &equalized;
  Refiner &refiner;
  const Judge &judge;
  const QuantizerOptions &options;
};

} // namespace qkit

#endif // QKIT_QUANTIZER_PROMOTION_H
