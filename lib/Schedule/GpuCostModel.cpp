//===- GpuCostModel.cpp - Estimating a layer's time on tensor cores -------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "GpuCostModel.h"

#include "qkit/Schedule/TensorCores.h"

using namespace qkit;
using llvm::divideCeilSigned;

// These follow an H100's published rates, and are not fitted to measurements.
// `bench tiles` shows how far a choice is from the best.
static constexpr int64_t kMultiprocessors = 132;
/// For one multiprocessor in one cycle.
static constexpr double kWgmmaProducts = 4096, kMmaProducts = 2400,
                        kCacheBytes = 44, kOutputs = 18;
/// In cycles: to start a task, to wait for a copy, to finish one of a thread's
/// sums, and to run one more kernel.
static constexpr double kTaskLatency = 600, kCopyLatency = 1200,
                        kSumLatency = 10, kKernelLatency = 3000;
/// What each stage costs a multiprocessor, and the least that it takes a block
/// with a producer or in lockstep.
static constexpr double kStageCycles = 20, kProducerLatency = 100,
                        kLockstepLatency = 300;

/// The longer of two times hides most of the shorter.
static double overlap(double first, double second) {
  return std::max(first, second) + 0.25 * std::min(first, second);
}

/// A multiprocessor is either kept busy by its tasks, or holds too few of them
/// at a time to hide their waits.
double qkit::estimateGpuCycles(const Layer &layer, const Target &target,
                               const Schedule &schedule) {
  MmaLayout layout(layer, schedule);
  int64_t pixels = layer.lines * layer.width;
  int64_t tasks =
      divideCeilSigned(divideCeilSigned(pixels, layout.blockPixels) *
                           layout.blocks * schedule.splits,
                       kMultiprocessors);
  double outputs = layout.blockPixels * layout.blockChannels;
  double multiply = outputs * layout.rowBytes /
                    (layout.hasWarpgroups() ? kWgmmaProducts : kMmaProducts);
  double stage =
      kStageCycles + overlap(multiply, layout.getSlotBytes() / kCacheBytes);
  double epilogue = outputs / kOutputs;
  double busy = overlap(layout.splitStages * stage, epilogue);

  double loneStage = std::max(
      {stage,
       layout.hasProducer ? kProducerLatency
                          : kLockstepLatency + (layout.lag > 0 ? 0 : multiply),
       kCopyLatency / (layout.hasProducer ? layout.slots - 1 : layout.ahead)});
  double lone = kTaskLatency + layout.splitStages * loneStage +
                std::max(epilogue, kSumLatency * layout.countThreadSums());
  int64_t resident = std::min(tasks, layout.planOccupancy(target).blocks);
  double cycles = tasks * overlap(busy, lone / resident);
  if (schedule.splits == 1)
    return cycles;
  // Each partial sum is written and read.
  double sumBytes = 8.0 * schedule.splits * pixels * layer.getChannels();
  return cycles + kKernelLatency + sumBytes / (kMultiprocessors * kCacheBytes);
}

Schedule qkit::chooseTensorCoreTiles(const Layer &layer, const Target &target,
                                     ArrayRef<Algorithm> algorithms) {
  // The pixels and vectors of a tile, and the tiles each way.
  using Tiles = SmallVector<std::array<int64_t, 4>, 0>;
  const Tiles ofWarps = {{16, 4, 2, 1}, {16, 4, 2, 2}, {16, 4, 1, 4},
                         {32, 4, 2, 2}, {32, 4, 4, 1}, {64, 4, 2, 2},
                         {64, 4, 2, 4}};
  const Tiles ofWarpgroups = {{64, 4, 1, 1},  {64, 8, 1, 1},  {64, 16, 1, 1},
                              {64, 8, 2, 1},  {128, 8, 1, 1}, {64, 16, 2, 1},
                              {128, 8, 2, 1}, {64, 24, 2, 1}, {64, 32, 2, 1},
                              {128, 16, 1, 1}};
  SmallVector<Schedule, 0> trials;
  for (Algorithm algorithm : algorithms)
    for (int64_t splits : {1, 2, 4, 8})
      for (auto [pixels, vectors, tiles, blocks] :
           algorithm == Algorithm::Wgmma ? ofWarpgroups : ofWarps)
        for (int64_t stageBytes : {64, 128})
          for (int64_t slots : {3, 4, 6, 8, 12})
            trials.push_back({algorithm, pixels, vectors, 1, tiles, blocks,
                              splits, slots, stageBytes});
  llvm::erase_if(trials, [](const Schedule &trial) {
    return llvm::errorToBool(checkExtents(trial));
  });
  // Of equals, the first and so the smallest wins.
  return std::ranges::min(trials, {}, [&](const Schedule &trial) {
    return estimateGpuCycles(layer, target, trial);
  });
}
