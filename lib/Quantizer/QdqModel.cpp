//===- QdqModel.cpp - A model with its roundings placed -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "QdqModel.h"

#include "Scores.h"

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/FloatLayers.h"

using namespace mlir;
using namespace qkit;

static void annotate(FuncOp function, ArrayRef<Promotion> promotions,
                     StringRef reason) {
  llvm::StringMap<Value> byName;
  for (Value tensor : getTensors(function))
    if (!tensor.getDefiningOp<ConstantOp>())
      byName.try_emplace(getTensorName(tensor), tensor);
  for (const auto &[name, isWeights, bits] : promotions)
    if (Value tensor = byName.lookup(name))
      raiseBits(tensor, isWeights ? kWeightBitsAttr : kBitsAttr, bits, reason);
}

Expected<std::unique_ptr<QdqModel>>
QdqModel::create(const Model &equalized, ArrayRef<Promotion> promotions,
                 Refiner &refiner, const QuantizerOptions &options) {
  std::unique_ptr<QdqModel> qdq(new QdqModel(equalized));
  qdq->hasNibbles = options.hasNibbles;
  FuncOp function = qdq->ir.getFunction();
  annotate(function, promotions,
           options.hasBudget() ? "promoted to meet the budget"
                               : "8 bits would leave an output below 20 dB");
  for (BagOp op : function.getOps<BagOp>())
    if (auto table = op.getTable().getDefiningOp<ConstantOp>();
        table && !op.getBitsAttr())
      qdq->floatTables[op] = table->clone();

  for (AttentionOp op : function.getOps<AttentionOp>())
    if (!op.getRounds())
      qdq->attentions.insert(op);
  // The evaluator knows better than a table's columns whether it needs its
  // floats.
  QuantizeOptions passes = options.passes;
  if (passes.tables)
    passes.tables->widen = false;
  if (llvm::Error error = qdq->ir.run(
          [&](OpPassManager &pm) { buildRoundingPipeline(pm, passes); }))
    return error;

  for (BagOp op : function.getOps<BagOp>())
    if (!op.getBitsAttr())
      qdq->floatTables.erase(op);
  for (AttentionOp op : function.getOps<AttentionOp>())
    if (!op.getRounds())
      qdq->attentions.erase(op);
  for (WeightedOp op : function.getOps<WeightedOp>())
    if (QuantizeOp rounding = getRounding(op.getWeights());
        rounding && countBits(getElementKind(rounding)) == 8)
      qdq->floatWeights[op] = {rounding.getInput(), op.getBias()};
  if (llvm::Error error = refiner.refine(function))
    return error;
  return qdq;
}

Expected<Evaluation> QdqModel::evaluate(const Evaluator &evaluator,
                                        int64_t threads) {
  if (!evaluator.hasScores())
    return Evaluation();
  auto session = startScoring(ir, {}, threads, buildIntegerPipeline);
  if (!session)
    return session.takeError();
  return evaluator.evaluate(**session);
}

Expected<Model> QdqModel::finish(ArrayRef<std::optional<Quality>> qualities) {
  OwningOpRef<ModuleOp> copy = ir.getModule().clone();
  FuncOp function = *copy->getOps<FuncOp>().begin();
  for (auto [output, quality] : llvm::enumerate(qualities))
    if (quality)
      function.setResultAttr(output, kQualityAttr,
                             QualityAttr::get(ir.getContext(), *quality));
  auto build = [&](OpPassManager &pm) {
    buildIntegerPipeline(pm);
    if (hasNibbles)
      pm.addNestedPass<FuncOp>(createPackWeightsPass());
  };
  if (llvm::Error error = ir.run(build, *copy))
    return error;
  return ir.freeze(*copy);
}

Value QdqModel::recomputeUnrounded(Operation *op, Excerpt &excerpt) const {
  if (attentions.contains(op)) {
    auto copy =
        excerpt.recompute(op->getResult(0)).getDefiningOp<AttentionOp>();
    copy.setRounds(false);
    copy.getLengthsMutable().clear();
    return copy;
  }
  if (auto table = floatTables.find(op); table != floatTables.end()) {
    Value floats =
        excerpt.getBuilder().clone(*table->second.get())->getResult(0);
    auto copy = excerpt.recompute(op->getResult(0)).getDefiningOp<BagOp>();
    copy.getTableMutable().set(floats);
    copy.setBitsAttr(nullptr);
    copy.setWidthAttr(nullptr);
    return copy->getResult(0);
  }
  Value weights = excerpt.get(floatWeights.at(op).first),
        bias = excerpt.get(floatWeights.at(op).second);
  auto copy = excerpt.recompute(op->getResult(0)).getDefiningOp<WeightedOp>();
  copy.getWeightsMutable().set(weights);
  copy.getBiasMutable().set(bias);
  return copy->getResult(0);
}
