//===- SiteRounder.cpp - Rounding the matmuls of one input ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "SiteRounder.h"

#include "TiedTables.h"

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/FloatLayers.h"
#include "qkit/Dialect/Transforms/PackedLayers.h"
#include "qkit/Dialect/Transforms/ScaleTokens.h"

using namespace mlir;
using namespace qkit;

/// Returns some of a matmul's output channels, evenly spread.
static FloatLayer sampleChannels(MatMulOp op) {
  constexpr int64_t kChannels = 64;
  Tensor weights = *matchConstant(op.getWeights());
  int64_t depth = weights.getShape()[0], outputs = weights.getShape()[1];
  FloatLayer layer = {Tensor(ElementKind::F32, {kChannels, 1, depth}),
                      Tensor(ElementKind::F32, kChannels), 1};
  MutableArrayRef<float> some = layer.weights.getValues<float>();
  for (int64_t i = 0; i < depth * kChannels; ++i)
    some[i] = weights.getAs<float>(i % depth * outputs +
                                   i / depth * outputs / kChannels);
  return layer;
}

void SiteRounder::chooseLevelling(int64_t samples) {
  auto layers = llvm::map_to_vector(site.readers, sampleChannels);
  bool hasNarrow =
      llvm::any_of(site.readers, [&](MatMulOp op) { return isNarrow(op); });
  if (options.passes.equalize)
    levelling = *site.choose(layers, /*mayBeStatic=*/false, hasNarrow ? 4 : 8);
  site.tokens = std::vector<float>();
  if (!options.errorFeedback)
    return;
  patches.emplace(site.readers.front(), samples);
  feedback.emplace(layers.front(), /*centres=*/false);
}

/// Tokens count alike, whatever their size. A language model's first token is
/// huge, and would otherwise be all that the weights are fitted to.
void SiteRounder::observe(const Tensor &values) {
  if (!feedback)
    return;
  Tensor levelled(ElementKind::F32, values.getShape());
  MutableArrayRef<float> rest = levelled.getValues<float>();
  llvm::copy(values.getValues<float>(), rest.begin());
  for (size_t width = values.getShape().back(); !rest.empty();
       rest = rest.drop_front(width)) {
    MutableArrayRef<float> token = rest.take_front(width);
    levelling.apply(token);
    float peak = 0x1p-60F;
    for (float value : token)
      peak = std::max(peak, std::abs(value));
    for (float &value : token)
      value /= peak;
  }
  patches->add(levelled, &*feedback);
}

/// Returns a grid of 8 bits that is only pair-safe.
static WeightGrid getFinerGrid(const FloatLayer &layer) {
  WeightGrid grid = {{}, ElementKind::I8, Pairing::Aligned};
  for (float scale : chooseWeightScales(
           layer, {8, 8, 1, /*perChannel=*/true, /*powerOfTwo=*/false}))
    grid.params.push_back({scale, 0, -INT8_MAX, INT8_MAX});
  return grid;
}

void SiteRounder::round(ThreadPool &pool) {
  if (feedback)
    feedback->factor(pool);
  for (MatMulOp op : site.readers) {
    FloatLayer layer = *readFloatLayer(op);
    pool.forEach(layer.getOutputs(), [&](int64_t i) {
      FloatLayer channel = {layer.weights.slice(i, 1), layer.bias.slice(i, 1),
                            1};
      levelling.undoIn(channel, ScaledTokens::kLargestCode);
    });

    // The bias is added in float, after the token's scale.
    Tensor bias = std::exchange(layer.bias, layer.bias.transpose({0}));
    llvm::fill(layer.bias.getValues<float>(), 0);
    WeightGrid grid = isNarrow(op) ? WeightGrid::ofNibbles(layer, 1, pool)
                      : isLast     ? getFinerGrid(layer)
                                   : WeightGrid::ofShortSums(layer);
    Tensor codes =
        feedback ? feedback->round(layer, grid, pool) : grid.round(layer, pool);
    rounded.push_back({isNarrow(op) ? *PackedWeights::ofNibbles(codes)
                                    : PackedWeights::ofBytes(codes),
                       grid.getScales(), bias});
  }
  patches.reset();
  feedback.reset();
}

void SiteRounder::rewrite(function_ref<bool(Operation *)> sharesTable) {
  MatMulOp first = site.readers.front();
  ScaledTokens tokens = ScaledTokens::create(first, levelling);
  OpBuilder b(first);
  b.setInsertionPointAfterValue(tokens.codes);
  setAnnotation(tokens.codes, kRangeAttr, nullptr);
  Location loc = addSuffix(first, ".bytes");
  Type byte = getQuantizedType(loc, ElementKind::U8, 1.0F, int64_t{-INT8_MIN});
  tokens.codes = QuantizeOp::create(b, loc, withElementType(tokens.codes, byte),
                                    tokens.codes);

  for (auto [op, own] : llvm::zip_equal(site.readers, rounded)) {
    b.setInsertionPointToStart(op->getBlock());
    UnpackOp weights = createUnpack(b, addSuffix(op, ".weights"), own.weights,
                                    getShape(op.getWeights()), own.scales);
    auto type = RankedTensorType::get(own.bias.getShape(), b.getI32Type());
    Value zeros = ConstantOp::create(b, op.getLoc(), type,
                                     DenseElementsAttr::get(type, 0));
    for (GatherReduceOp lookup : findTiedLookups(op))
      if (sharesTable(lookup))
        readFromWeights(lookup, weights, levelling);

    StringRef reason = wide.lookup(op);
    tokens.replace(op, weights, zeros, own.bias);
    if (!reason.empty())
      weights->user_begin()->setAttr(kReasonAttr, b.getStringAttr(reason));
  }
  rounded.clear();
}
