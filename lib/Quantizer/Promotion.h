//===- Promotion.h - Finds the roundings that need more bits --------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_PROMOTION_H
#define QKIT_QUANTIZER_PROMOTION_H

#include "Budget.h"
#include "QdqModel.h"

namespace qkit {

/// A QDQ model, and how it fared.
struct Attempt {
  std::unique_ptr<QdqModel> qdq;
  Evaluation evaluation;
};

/// Quantizes an equalized model, again and again, with other promotions.
struct PromotionSearch {
  /// Promotes as little as it finds will meet `budget`.
  Expected<Attempt> meetBudget(const Budget &budget) const;

  /// Promotes, if that is automatic, as little as it finds will leave no part
  /// of an output below the quality floor that `weighPart` gives.
  Expected<Attempt> meetQualityFloor() const;

  /// Gives 4-bit weights to as many layers as meet the `budget`, or without one
  /// a floor that is 10 dB lower. Returns nothing if not even one can have
  /// them.
  Expected<std::optional<Attempt>> narrow(const Budget *budget) const;

  Expected<Attempt> attempt(ArrayRef<Promotion> promotions) const;

  const Model &equalized;
  Refiner &refiner;
  const Evaluator &evaluator;
  const QuantizerOptions &options;
};

} // namespace qkit

#endif // QKIT_QUANTIZER_PROMOTION_H
