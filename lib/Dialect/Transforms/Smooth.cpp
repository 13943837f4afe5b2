//===- Smooth.cpp - Level the ranges of activations -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "ChannelRescaler.h"

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/Passes.h"
#include "qkit/Numerics/Reductions.h"

#include <cmath>
#include <numeric>

namespace qkit {
#define GEN_PASS_DEF_SMOOTHPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

/// Returns how many values each channel's range rests on. Ranges that were
/// given without a distribution are taken on trust.
static float countValuesPerChannel(Value tensor) {
  auto distribution =
      getAnnotation<DistributionAttr>(tensor, kDistributionAttr);
  if (!distribution)
    return INFINITY;
  return static_cast<float>(
             llvm::sum_of(distribution.getCounts().asArrayRef(), 0.0)) /
         static_cast<float>(getShape(tensor).back());
}

/// Returns by how much a channel may exceed the range that it has shown. In a
/// sparse tensor, a channel fires for a few kinds of input, which calibration
/// may have missed. The rule is fitted to ResNets and MobileNets: the last
/// layers of the former, where a tenth of the values are not 0, lose 10 dB if
/// their ranges are trusted.
static float estimateOvershoot(Value tensor) {
  auto distribution =
      getAnnotation<DistributionAttr>(tensor, kDistributionAttr);
  if (!distribution)
    return 1;
  double all = 0, active = 1;
  for (auto [value, count] :
       llvm::zip_equal(distribution.getValues().asArrayRef(),
                       distribution.getCounts().asArrayRef())) {
    all += static_cast<double>(count);
    active += value != 0 ? static_cast<double>(count) : 0;
  }
  auto square = [](double x) { return x * x; };
  double count = countValuesPerChannel(tensor),
         evidence = count * square(square(active / all));
  return static_cast<float>(
      std::min(1 + 64 / count + square(16 / evidence), 1e6));
}

namespace {
/// What the layers that read a class of channels have found.
struct Usage {
  /// The largest share of a tensor's range that the class fills, or 0 if
  /// unknown.
  float share = 0;
  /// Its largest product with a weight, as a share of that reader's largest.
  float importance = 0;
  bool hasDenseReader = false;
};
} // namespace

/// A dense layer's weights grow apart by the factors, so activations and
/// weights meet halfway. A depthwise layer's scales take any factor for free,
/// and only the room for inputs that calibration did not see stops it short of
/// the whole.
static float chooseFactor(Usage usage) {
  if (usage.share == 0)
    return 1;
  // Square roots, unlike powers, have the same bits on every host.
  float root = std::sqrt(usage.share);
  float factor = usage.hasDenseReader ? root : root * std::sqrt(root);
  // Where large weights make up for a small channel, going further levels them
  // too.
  constexpr float kRoom = 2;
  return usage.importance > 0
             ? std::min(factor,
                        kRoom * usage.share / std::sqrt(usage.importance))
             : factor;
}

namespace {
/// One channel of a layer's input.
struct Channel {
  /// Returns its usage, had it reached `seen` of its peak, if later inputs may
  /// take it `overshoot` times as far.
  Usage getUsage(float seen, float overshoot) const {
    // A channel that was silent needs room to wake up in.
    constexpr float kSilentShare = 0.25F, kLeastShare = 1e-6F;
    float share = usage.share * seen;
    return {std::clamp((share == 0 ? kSilentShare : share) * overshoot,
                       kLeastShare, 1.0F),
            usage.importance * seen, usage.hasDenseReader};
  }

  Usage usage;
  /// The share of its peak that the samples reached but for the first.
  float runnerUp = 1;
  /// The sum of the squares of the weights that read it.
  double energy = 0;
};
} // namespace

static std::vector<Channel> describeChannels(const FloatLayer &layer,
                                             Value input,
                                             ArrayRef<qkit::Range> ranges) {
  auto whole = std::accumulate(ranges.begin(), ranges.end(), qkit::Range{0, 0},
                               std::mem_fn(&qkit::Range::unite));
  // All channels of a gated activation dip equally far below 0. That side is so
  // short that it may grow.
  constexpr float kShortestSide = 0.125F;
  whole.min = std::min(whole.min, -kShortestSide * whole.max);

  std::vector<Channel> channels(ranges.size());
  float largest = 0;
  layer.forEachWeight([&](float weight, int64_t, int64_t index) {
    size_t position = index % ranges.size();
    Channel &channel = channels[position];
    float product = std::abs(weight) * getMaxAbs(ranges[position]);
    channel.usage.importance = std::max(channel.usage.importance, product);
    channel.energy += double{weight} * weight;
    largest = std::max(largest, product);
  });
  for (auto [channel, range] : llvm::zip_equal(channels, ranges))
    channel.usage = {std::max(range.max > 0 ? range.max / whole.max : 0,
                              range.min < 0 ? range.min / whole.min : 0),
                     largest > 0 ? channel.usage.importance / largest : 0,
                     layer.getGroupInputs() > 1};

  auto distribution = getAnnotation<DistributionAttr>(input, kDistributionAttr);
  if (distribution && distribution.getRunnersUp())
    for (auto [channel, range, second] :
         llvm::zip(channels, ranges, distribution.getRunnersUp().asArrayRef()))
      if (range.min < range.max)
        channel.runnerUp = std::min(second / getMaxAbs(range), 1.0F);
  return channels;
}

/// Returns the overshoot, of at least `least`, that would have been best had
/// each channel's largest sample come after calibration. A smaller one rounds
/// finer, and clips more of those.
static float crossValidate(ArrayRef<Channel> channels, float least,
                           float valuesPerChannel) {
  // A peak has neighbours, and a network leans on it more than its square says.
  constexpr double kPeakWeight = 16;
  constexpr double kRoundingError = 1.0 / (12 * UINT8_MAX * UINT8_MAX);
  auto estimateError = [&](float overshoot) {
    double error = 0;
    for (const Channel &channel : channels) {
      double limit =
          chooseFactor(channel.getUsage(channel.runnerUp, overshoot));
      double clipped = std::max(channel.usage.share - limit, 0.0);
      error +=
          channel.energy * (valuesPerChannel * kRoundingError * limit * limit +
                            kPeakWeight * clipped * clipped);
    }
    return error;
  };
  if (std::isinf(valuesPerChannel))
    return least;
  constexpr float kGrowth = 1.25F;
  constexpr size_t kTrials = 40;
  SmallVector<float, kTrials> overshoots = {least};
  while (overshoots.size() < kTrials)
    overshoots.push_back(kGrowth * overshoots.back());
  return *std::ranges::min_element(overshoots, {}, estimateError);
}

static std::vector<Usage> measureUsage(FuncOp function,
                                       const ChannelRescaler &rescaler) {
  std::vector<Usage> usages(rescaler.countClasses());
  for (WeightedOp op : function.getOps<WeightedOp>()) {
    const FloatLayer *layer = rescaler.getLayer(op);
    Value input = lookThroughReshapes(op.getInput());
    std::vector<qkit::Range> ranges = rescaler.getRanges(input);
    if (!layer || ranges.empty())
      continue;
    std::vector<Channel> channels = describeChannels(*layer, input, ranges);
    float overshoot = crossValidate(channels, estimateOvershoot(input),
                                    countValuesPerChannel(input));
    for (auto [id, channel] : llvm::zip(rescaler.getClasses(input), channels)) {
      Usage own = channel.getUsage(/*seen=*/1, overshoot), &all = usages[id];
      all = {std::max(all.share, own.share),
             std::max(all.importance, own.importance),
             all.hasDenseReader || own.hasDenseReader};
    }
  }
  return usages;
}

/// Returns whether `op` is arithmetic that stays in float, and that no factor
/// passes through, as at the end of a normalization or a gated activation.
static bool blocksFactors(Operation *op) {
  if (!hasAnyTrait<Pointwise>(op) ||
      hasAnyTrait<KeepsCodes, Thresholding>(op) ||
      !llvm::all_of(op->getOperands(), isFloat))
    return false;
  return !op->hasTrait<Homogeneous>() ||
         op->getOperands().back().getDefiningOp<ConstantOp>();
}

/// Has layers read such a tensor through a multiplication by 1, which can take
/// their factors. Its other readers, such as a skip path, then stay exact.
static void addMultiplications(FuncOp function) {
  auto isLayerInput = [](OpOperand &use) {
    return isa<WeightedOp>(use.getOwner()) && use.getOperandNumber() == 0;
  };
  for (Value tensor : getTensors(function)) {
    Operation *op = tensor.getDefiningOp();
    if (!blocksFactors(op) || getChannelRanges(tensor).size() < 2 ||
        llvm::none_of(tensor.getUses(), isLayerInput) ||
        (scalesChannels(op) && llvm::all_of(tensor.getUses(), isLayerInput)))
      continue;
    Location loc = addSuffix(op, ".smoothed");
    OpBuilder builder(op->getNextNode());
    auto mul = MulOp::create(builder, loc, tensor.getType(), tensor,
                             createFloats(builder, loc, {}, 1.0F));
    mul->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    tensor.replaceUsesWithIf(mul, isLayerInput);
  }
}

namespace {
struct Smooth : qkit::impl::SmoothPassBase<Smooth> {
  void runOnOperation() override {
    if (failed(verifyModel(getOperation())))
      return signalPassFailure();
    addMultiplications(getOperation());
    ChannelRescaler rescaler(getOperation());
    rescaler.rescale(llvm::map_to_vector(measureUsage(getOperation(), rescaler),
                                         chooseFactor));
    rescaler.commit();
  }
};
} // namespace
