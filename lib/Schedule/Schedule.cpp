//===- Schedule.cpp - How a layer is computed -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Schedule/Schedule.h"

#include "CostModel.h"
#include "GpuCostModel.h"

#include "qkit/Schedule/TensorCores.h"

#include "llvm/ADT/Sequence.h"

#include <algorithm>
#include <cmath>

using namespace qkit;
using enum Algorithm;

llvm::Error qkit::checkExtents(const Schedule &schedule) {
  if (schedule.splits != 1 &&
      !llvm::is_contained({Mma, Wgmma, NibbleMma}, schedule.algorithm))
    return makeError("expects splits only for 'mma', 'wgmma' and 'nibble_mma'");
  if (getStepTraits(schedule.algorithm).usesTensorCores)
    return checkTensorCoreTiles(schedule);
  if (schedule.slots != Schedule().slots ||
      schedule.stageBytes != Schedule().stageBytes)
    return makeError("expects slots and stages only on tensor cores");
  if (schedule.pixels < 1 || schedule.pixels > 32 || schedule.vectors < 1 ||
      schedule.vectors > 8)
    return makeError("expects a tile of 1 to 32 pixels by 1 to 8 vectors, but "
                     "got {0} by {1}",
                     schedule.pixels, schedule.vectors);
  for (int64_t extent :
       {schedule.taskLines, schedule.taskTiles, schedule.taskBlocks})
    if (extent < 1 || extent > INT32_MAX)
      return makeError(
          "expects a task's extents to be in [1, 2^31), but got {0}", extent);
  if (schedule.algorithm == Tiles &&
      (schedule.pixels > 16 || schedule.vectors > 4))
    return makeError("expects up to 16 pixels by 4 vectors for 'tiles'");
  if (schedule.algorithm == PairedTaps &&
      (schedule.pixels > 16 || schedule.vectors != 2))
    return makeError("expects up to 16 pixels by 2 vectors for 'paired_taps'");
  if (schedule.algorithm == ThreadTaps &&
      (schedule.pixels > 8 || schedule.taskLines > 8 || schedule.vectors != 1))
    return makeError(
        "expects up to 8 lines by 8 pixels by 1 vector for 'thread_taps'");
  if (schedule.algorithm == QuadTaps && schedule.pixels > 16)
    return makeError("expects up to 16 pixels for 'quad_taps'");
  return llvm::Error::success();
}

/// Returns the algorithms that the target has instructions for, in tiers. A
/// later tier is only for a layer that none of the earlier ones can compute.
static SmallVector<SmallVector<Algorithm>> getCandidates(const Layer &layer,
                                                         const Target &target) {
  if (layer.isBinary()) {
    // From Blackwell on, an `mma` of bits is a call of some 100 instructions.
    if (target.isGpu())
      return {{target.capability < 100 ? BitMma : SpreadMma}};
    Algorithm ofBytes = target.lookupIntrinsic.empty() ? ByteCounts : Nibbles;
    return {{target.countsWords ? WordCounts : ofBytes}, {ofBytes}};
  }
  if (layer.isDepthwise() && target.isGpu())
    return {{ThreadTaps}, {Depthwise}, {LongDepthwise}};
  if (layer.isDepthwise()) {
    SmallVector<Algorithm> fast = {Depthwise};
    if (!target.wordPairIntrinsic.empty())
      fast.push_back(PairedTaps);
    if (!target.byteDotIntrinsic.empty() && !target.hasSignedDot)
      fast.push_back(QuadTaps);
    return {fast, {LongDepthwise}};
  }
  if (layer.isFloat())
    return {{Fma}};

  // Weights that fit 4 bits stay that small.
  if (target.isGpu())
    return {
        {NibbleMma}, {Wgmma, Mma, WordMma}, {Widened}, {LongSums, SplitSums}};
  SmallVector<Algorithm> fast = {Widened};
  if (target.hasTiles)
    fast = layer.inputKind == ElementKind::U8
               ? SmallVector<Algorithm>{Quads, Tiles}
               : SmallVector<Algorithm>{Widened, LongSums, SplitSums, Tiles};
  else if (!target.wordDotIntrinsic.empty())
    fast = {Quads, Winograd2, Winograd4};
  else if (!target.byteMatrixIntrinsic.empty())
    fast = {Quads, Octets};
  else if (!target.byteDotIntrinsic.empty())
    fast = {target.hasSignedDot ? SignedQuads : Quads};
  else if (!target.bytePairIntrinsic.empty())
    fast = {Pairs, ShortSums, Widened, Winograd2, Winograd4};
  return {fast, {Widened}, {LongSums, SplitSums}};
}

/// Returns the algorithms of the first tier that can compute `layer`.
static SmallVector<Algorithm> findExactAlgorithms(const Layer &layer,
                                                  const Target &target) {
  for (SmallVector<Algorithm> &tier : getCandidates(layer, target)) {
    llvm::erase_if(tier, [&](Algorithm algorithm) {
      return llvm::errorToBool(checkAlgorithm(algorithm, layer, target));
    });
    if (!tier.empty())
      return tier;
  }
  llvm_unreachable("the last tier computes any layer");
}

static double countSamples(const Layer &layer) {
  return static_cast<double>(layer.lines) / static_cast<double>(layer.height);
}

ScheduleChoice qkit::findSchedules(const Layer &layer, const Target &target,
                                   ArrayRef<Schedule> preferred) {
  SmallVector<Algorithm> algorithms = findExactAlgorithms(layer, target);
  if (target.isGpu() && !getStepTraits(algorithms.front()).usesTensorCores) {
    // These have few packings, and their estimates only order them.
    Schedule tile = rankGpuSchedules(layer, target, algorithms).front();
    return {tile, tile, 0, 0, layer.weights.size()};
  }

  // On tensor cores, most of a schedule shapes the packing.
  auto estimateLike = [&](const Schedule &other) {
    return target.isGpu()
               ? Estimate{other, estimateGpuCycles(layer, target, other)}
               : findCheapestLike(layer, target, other);
  };
  Estimate best =
      target.isGpu()
          ? estimateLike(rankGpuSchedules(layer, target, algorithms).front())
          : findCheapest(layer, target, algorithms);
  Estimate sharing;
  for (const Schedule &other : preferred)
    if (llvm::is_contained(algorithms, other.algorithm))
      sharing.keepIfCheaper(estimateLike(other));
  if (std::isinf(sharing.cycles))
    sharing = best;
  double samples = target.isGpu() ? 1 : countSamples(layer);
  return {best.schedule, sharing.schedule, best.cycles * samples,
          sharing.cycles * samples, layer.weights.size()};
}

std::vector<Schedule> qkit::listGpuSchedules(const Layer &layer,
                                             const Target &target) {
  return rankGpuSchedules(layer, target, findExactAlgorithms(layer, target));
}

std::vector<Schedule> qkit::chooseSchedules(ArrayRef<ScheduleChoice> choices) {
  constexpr double kMostSlowdown = 0.1;
  double spareCycles = 0;
  std::vector<Schedule> schedules;
  for (const ScheduleChoice &choice : choices) {
    spareCycles += kMostSlowdown * choice.fastestCycles;
    schedules.push_back(choice.fastest);
  }

  // The layers that lose least for each weight come first.
  auto getLoss = [&](size_t layer) {
    return choices[layer].sharingCycles - choices[layer].fastestCycles;
  };
  auto layers = llvm::to_vector(llvm::seq(choices.size()));
  std::ranges::sort(layers, {}, [&](size_t layer) {
    return std::pair(getLoss(layer) /
                         static_cast<double>(choices[layer].weightCount),
                     layer);
  });
  for (size_t layer : layers) {
    if (getLoss(layer) > spareCycles)
      continue;
    spareCycles -= getLoss(layer);
    schedules[layer] = choices[layer].sharing;
  }
  return schedules;
}

double qkit::estimateCycles(const Layer &layer, const Target &target) {
  return findCheapest(layer, target, findExactAlgorithms(layer, target))
             .cycles *
         countSamples(layer);
}

static constexpr int64_t kLargestClass = 1 << 16;

int64_t qkit::chooseChunk(const Target &target, Footprint footprint) {
  // A GPU's chunk only bounds the workspace.
  constexpr int64_t kGpuBytes = 256 << 20;
  if (target.isGpu())
    return std::clamp<int64_t>(kGpuBytes / footprint.sampleBytes, 1,
                               kLargestClass);

  // A chunk stays in the second cache. But each chunk reads all weights, so
  // where they are the larger traffic, it may grow into the third.
  constexpr int64_t kMostSamples = 64, kMostBytes = 4 << 20;
  // Beside a matrix unit's arithmetic, that traffic counts twice as much.
  int64_t bytes = std::clamp(footprint.weightBytes / (target.hasTiles ? 4 : 8),
                             target.secondCache / 2, kMostBytes);
  return std::clamp<int64_t>(bytes / footprint.sampleBytes, 1, kMostSamples);
}

int64_t qkit::countUsualSamples(const Target &target, int64_t chunk,
                                int64_t batch) {
  return target.isGpu() ? std::min(chunk, getBatchClass(batch)) : chunk;
}

int64_t qkit::getBatchClass(int64_t batch) {
  int64_t size = 1;
  while (size < std::min(batch, kLargestClass))
    size *= 4;
  return size;
}
