//===- Draft.cpp - A model with its roundings placed ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Draft.h"

#include "Refinement.h"

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/FloatLayers.h"

#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace qkit;

static void annotate(FuncOp function, ArrayRef<Promotion> promotions,
                     const QuantizerOptions &options) {
  // A budget keeps the model small. Otherwise time matters more, and floats are
  // faster than the 64-bit sums that 16-bit weights need.
  int weightBits = options.hasBudget() ? 16 : kFloatBits;
  StringRef reason = options.hasBudget()
                         ? "promoted to meet the budget"
                         : "8 bits would leave an output below 20 dB";
  llvm::StringSet<> activations, weights;
  for (const Promotion &promotion : promotions)
    (promotion.isWeights ? weights : activations).insert(promotion.tensor);
  for (Value tensor : getTensors(function)) {
    if (tensor.getDefiningOp<ConstantOp>())
      continue;
    StringRef name = getTensorName(tensor);
    if (activations.contains(name))
      raiseBits(tensor, kBitsAttr, 16, reason);
    if (weights.contains(name) && tensor.getDefiningOp<WeightedOp>())
      raiseBits(tensor, kWeightBitsAttr, weightBits, reason);
  }
}

Expected<std::unique_ptr<Draft>>
Draft::create(const Model &equalized, ArrayRef<Promotion> promotions,
              Samples samples, const QuantizerOptions &options) {
  std::unique_ptr<Draft> draft(new Draft(equalized));
  ModelIR &ir = draft->ir;
  annotate(ir.getFunction(), promotions, options);
  if (llvm::Error error = ir.run([&](OpPassManager &pm) {
        buildRoundingPipeline(pm, options.passes);
      }))
    return error;

  for (WeightedOp op : ir.getFunction().getOps<WeightedOp>())
    if (QuantizeOp rounding = getRounding(op.getWeights());
        rounding && countBits(getElementKind(rounding)) == 8)
      draft->floatOperands[op] = {rounding.getInput(), op.getBias()};
  if (options.biasCorrection || options.errorFeedback)
    if (llvm::Error error = refineLayers(ir, samples, options))
      return error;
  return draft;
}

Expected<Model> Draft::finish() {
  OwningOpRef<ModuleOp> copy = ir.getModule().clone();
  if (llvm::Error error = ir.run(buildIntegerPipeline, *copy))
    return error;
  return ir.freeze(*copy);
}

std::optional<Draft::FloatOperands>
Draft::getFloatOperands(WeightedOp layer) const {
  auto found = floatOperands.find(layer);
  return found == floatOperands.end() ? std::nullopt
                                      : std::optional(found->second);
}
