//===- Promotion.h - Finds the roundings that need 16 bits ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_PROMOTION_H
#define QKIT_QUANTIZER_PROMOTION_H

#include "Draft.h"

namespace qkit {

/// Quantizes an equalized model with as few promotions as it finds will meet
/// the budget in `options`, on `heldOut` and against `source`.
Expected<Model> meetBudget(const Model &source, const Model &equalized,
                           Samples samples, Samples heldOut,
                           const QuantizerOptions &options);

/// Quantizes an equalized model. If that ruins its scores, and promotion is
/// automatic, quantizes it once more with the promotions that should mend them.
Expected<Model> avoidRuin(const Model &equalized, Samples samples,
                          Samples extremes, const QuantizerOptions &options);

} // namespace qkit

#endif // QKIT_QUANTIZER_PROMOTION_H
