//===- QdqModel.h - A model with its roundings placed ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_QDQMODEL_H
#define QKIT_QUANTIZER_QDQMODEL_H

#include "Evaluator.h"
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
class QdqModel {
public:
  static Expected<std::unique_ptr<QdqModel>>
  create(const Model &equalized, ArrayRef<Promotion> promotions,
         Refiner &refiner, const QuantizerOptions &options);

  /// These leave the QDQ model as it is.
  Expected<Evaluation> evaluate(const Evaluator &evaluator, int64_t threads);
  Expected<Model> finish(ArrayRef<std::optional<Quality>> qualities = {});

  ModelIR &getIR() { return ir; }

  /// Returns whether the QDQ model gave 8 bits to the weights or the table of
  /// `op`, or to the operands of an attention.
  bool hasRoundedWeights(Operation *op) const {
    return floatWeights.contains(op) || floatTables.contains(op) ||
           attentions.contains(op);
  }
  /// Copies such an op into an excerpt of the QDQ model, with those in float.
  Value recomputeUnrounded(Operation *op, Excerpt &excerpt) const;

private:
  explicit QdqModel(const Model &equalized) : ir(equalized) {}

  ModelIR ir;
  bool hasNibbles = false;
  /// The weights and the bias.
  llvm::DenseMap<Operation *, std::pair<Value, Value>> floatWeights;
  /// Packing erases the original.
  llvm::DenseMap<Operation *, mlir::OwningOpRef<Operation *>> floatTables;
  llvm::DenseSet<Operation *> attentions;
};

} // namespace qkit

#endif // QKIT_QUANTIZER_QDQMODEL_H
