//===- Draft.h - A model with its roundings placed ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_DRAFT_H
#define QKIT_QUANTIZER_DRAFT_H

#include "Samples.h"

#include "qkit/Quantizer/Quantizer.h"

namespace qkit {

/// A tensor, or the weights of the layer that computes it, to give more bits.
struct Promotion {
  std::string tensor;
  bool isWeights;
};

/// One attempt at quantizing: a float graph with its roundings placed and its
/// layers refined, which still knows what each layer was before.
class Draft {
public:
  struct FloatOperands {
    Value weights, bias;
  };

  static Expected<std::unique_ptr<Draft>>
  create(const Model &equalized, ArrayRef<Promotion> promotions,
         Samples samples, const QuantizerOptions &options);

  /// Returns the integer model, and leaves the draft as it is.
  Expected<Model> finish();

  ModelIR &getIR() { return ir; }
  /// Returns nothing for a layer whose weights do not have 8 bits.
  std::optional<FloatOperands> getFloatOperands(WeightedOp layer) const;

private:
  explicit Draft(const Model &equalized) : ir(equalized) {}

  ModelIR ir;
  llvm::DenseMap<Operation *, FloatOperands> floatOperands;
};

} // namespace qkit

#endif // QKIT_QUANTIZER_DRAFT_H
