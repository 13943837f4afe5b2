//===- Draft.h - A model with its roundings placed ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_DRAFT_H
#define QKIT_QUANTIZER_DRAFT_H

#include "Judge.h"
#include "Refiner.h"

#include "qkit/Engine/Excerpt.h"

namespace qkit {

/// A tensor, or the weights or the table from which it is computed, to give 16
/// bits or `kFloatBits`.
struct Promotion {
  std::string tensor;
  bool isWeights;
  int bits;
};

/// One attempt at quantizing: a float graph with its roundings placed and its
/// layers refined, which still knows what each layer and table was before.
class Draft {
public:
  static Expected<std::unique_ptr<Draft>>
  create(const Model &equalized, ArrayRef<Promotion> promotions,
         Refiner &refiner, const QuantizerOptions &options);

  /// These leave the draft as it is.
  Expected<Verdict> submitTo(const Judge &judge, int64_t threads);
  Expected<Model> finish(ArrayRef<std::optional<Quality>> qualities = {});

  ModelIR &getIR() { return ir; }

  /// Returns whether the draft gave 8 bits to the weights or the table of `op`.
  bool hasRoundedWeights(Operation *op) const {
    return floatWeights.contains(op) || floatTables.contains(op);
  }
  /// Copies such an op into an excerpt of the draft, with those in float.
  Value recomputeUnrounded(Operation *op, Excerpt &excerpt) const;

private:
  explicit Draft(const Model &equalized) : ir(equalized) {}

  ModelIR ir;
  /// The weights and the bias.
  llvm::DenseMap<Operation *, std::pair<Value, Value>> floatWeights;
  /// Packing erases the original.
  llvm::DenseMap<Operation *, mlir::OwningOpRef<Operation *>> floatTables;
};

} // namespace qkit

#endif // QKIT_QUANTIZER_DRAFT_H
