//===- Refiner.cpp - Fits layers to their real inputs ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Refiner.h"

#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/FloatLayers.h"
#include "qkit/Dialect/Transforms/PackedLayers.h"
#include "qkit/Runtime/Host.h"
#include "qkit/Support/Interruption.h"

using namespace mlir;
using namespace qkit;

Refiner::Refiner(FuncOp function, int64_t sampleCount,
                 const QuantizerOptions &options)
    : options(options),
      pool(options.threads ? options.threads : countAvailableCores()) {
  if (!options.biasCorrection && !options.errorFeedback && !options.hasNibbles)
    return;
  for (WeightedOp op : function.getOps<WeightedOp>()) {
    std::optional<FloatLayer> layer = readFloatLayer(op);
    if (!layer || op.getInput().getDefiningOp<ConstantOp>())
      continue;
    indices[getTensorName(op->getResult(0))] = records.size();
    if (options.hasNibbles && suitsPacking(op))
      narrowable.emplace_back(layer->weights.size(), records.size());
    inputs.push_back(op.getInput());
    records.push_back({Patches(op, sampleCount), std::nullopt, std::nullopt});
    if (options.errorFeedback)
      records.back().feedback.emplace(*layer, options.biasCorrection);
  }
  llvm::sort(narrowable);
}

void Refiner::keepWide(size_t count) {
  for (auto [rank, layer] : llvm::enumerate(narrowable))
    records[layer.second].mayBeNarrow = rank >= count;
}

void Refiner::observe(ArrayRef<Tensor> values) {
  pool.forEach(std::ssize(records), [&](int64_t i) {
    std::optional<ErrorFeedback> &feedback = records[i].feedback;
    records[i].patches.add(values[i], feedback ? &*feedback : nullptr);
  });
}

llvm::Error Refiner::finishObserving() {
  for (auto [index, record] : llvm::enumerate(records)) {
    if (record.feedback)
      record.feedback->factor(pool);
    if (llvm::Error error = checkInterruption())
      return error;
    options.report("correlating inputs", index + 1, records.size());
  }
  return llvm::Error::success();
}

/// Calls `visit(output channel, position in the weights, position in a patch)`.
template <typename Visitor>
static void forEachProduct(const FloatLayer &layer, Visitor visit) {
  int64_t inputs = layer.getGroupInputs(), position = 0;
  for (int64_t output = 0; output < layer.getOutputs(); ++output) {
    for (int64_t tap = 0; tap < layer.getTaps(); ++tap) {
      int64_t first = tap * layer.groups * inputs + layer.getFirstInput(output);
      for (int64_t input = first; input < first + inputs; ++input)
        visit(output, position++, input);
    }
  }
}

/// Without `codes`, each weight gets the nearest.
static std::vector<float> correctBias(const FloatLayer &layer,
                                      ArrayRef<QuantParams> params,
                                      const std::optional<Tensor> &codes,
                                      ArrayRef<double> mean) {
  ArrayRef<float> weights = layer.weights.getValues<float>(),
                  bias = layer.bias.getValues<float>();
  std::vector<double> corrected(bias.begin(), bias.end());
  forEachProduct(layer, [&](int64_t output, int64_t position, int64_t input) {
    double code = codes ? codes->getAs<double>(position)
                        : params[output].quantize(weights[position]);
    corrected[output] +=
        (weights[position] - code * params[output].scale) * mean[input];
  });
  return {corrected.begin(), corrected.end()};
}

const Refiner::Fit &Refiner::fit(WeightedOp op, Record &record) {
  FloatLayer layer = *readFloatLayer(op);
  Type element = getElementType(getRounding(op.getWeights()));
  ElementKind kind = getElementKind(element);
  Value input = getInputCodes(op);
  int inputBits = countBits(getElementKind(input));
  WeightGrid grid = {{}, kind, layer.getPairing(inputBits, countBits(kind))};
  for (int64_t output = 0; output < layer.getOutputs(); ++output)
    grid.params.push_back(getQuantParams(element, output));
  Fit next = {grid.getScales(), kind, grid.pairing,
              record.mayBeNarrow && inputBits == 8 && countBits(kind) == 8};
  if (const std::optional<Fit> &last = record.lastFit;
      last && last->scales == next.scales && last->kind == kind &&
      last->pairing == next.pairing && last->isNarrow == next.isNarrow)
    return *last;

  if (next.isNarrow) {
    grid = WeightGrid::ofNibbles(layer, getQuantParams(input).scale, pool);
    next.ownScales = grid.getScales();
  }
  if (record.feedback)
    next.codes = record.feedback->round(layer, grid, pool);
  else if (next.isNarrow)
    next.codes = grid.round(layer, pool);
  if (options.biasCorrection)
    next.bias =
        correctBias(layer, grid.params, next.codes, record.patches.getMean());
  return record.lastFit.emplace(std::move(next));
}

llvm::Error Refiner::refine(FuncOp rounded) {
  for (WeightedOp op : rounded.getOps<WeightedOp>()) {
    QuantizeOp rounding = getRounding(op.getWeights());
    auto index = indices.find(getTensorName(op->getResult(0)));
    if (!rounding || index == indices.end())
      continue;
    const Fit &fitted = fit(op, records[index->second]);
    OpBuilder builder(op);
    Type element = getElementType(rounding);
    if (fitted.isNarrow)
      element = getQuantizedType(op.getLoc(), fitted.kind, fitted.ownScales,
                                 Shape(fitted.ownScales.size(), 0),
                                 op.getWeightsChannelAxis());
    if (fitted.codes)
      op.getWeightsMutable().set(DequantizeOp::create(
          builder, op.getLoc(), op.getWeights().getType(),
          createWeights(builder, op, *fitted.codes, element)));
    if (options.biasCorrection)
      op.getBiasMutable().set(createFloats(
          builder, op.getLoc(), std::ssize(fitted.bias), fitted.bias));
    if (llvm::Error error = checkInterruption())
      return error;
    options.report("refining layers", index->second + 1, records.size());
  }
  return llvm::Error::success();
}
