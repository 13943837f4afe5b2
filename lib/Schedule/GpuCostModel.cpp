//===- GpuCostModel.cpp - Estimates of a layer's time on a GPU ------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "GpuCostModel.h"

#include "qkit/Schedule/TensorCores.h"

#include "llvm/ADT/Sequence.h"

#include <algorithm>
#include <cmath>

using namespace qkit;
using enum Algorithm;
using llvm::divideCeilSigned;

// These follow an H100's published rates, and are not fitted to measurements.
// A tuner tries the schedules that come first.

/// For one multiprocessor in one cycle.
static constexpr double kWgmmaProducts = 4096, kMmaProducts = 2400,
                        kCacheBytes = 44;

/// The warps of a multiprocessor that can start an instruction in one cycle.
/// Integer instructions take two, and so does one warp that is alone.
static constexpr double kSchedulers = 4, kIssueCycles = 2;

/// In cycles: to wait for a copy, and to run one more kernel.
static constexpr double kCopyLatency = 1200, kKernelLatency = 3000;

/// The least cycles of a stage, with a producer or in lockstep.
static constexpr double kProducerLatency = 100, kLockstepLatency = 150;

/// The longer of two times hides most of the shorter.
static double overlap(double first, double second) {
  return std::max(first, second) + 0.25 * std::min(first, second);
}

/// Returns the instructions of a warp in one step, beside its copies.
static double countStepInstructions(const Schedule &schedule) {
  int64_t rows = schedule.pixels / MmaLayout::kMmaPixels;
  double columns = schedule.vectors;
  switch (schedule.algorithm) {
  case Wgmma:
    return rows;
  case NibbleMma:
    return rows * (columns + 1) + 9 * columns;
  case WordMma:
    return rows * (2 * columns + 5) + columns / 4;
  case SpreadMma:
    return 8 * rows * (columns + 1) + 60 * rows + 30 * columns;
  default:
    return rows * (columns + 1) + columns / 2 + 2;
  }
}

/// Returns the instructions of a warp in one task, as the emulator counts them.
static double countInstructions(const MmaLayout &layout,
                                const Schedule &schedule) {
  constexpr double kOfTask = 90, kOfStage = 15, kOfWindow = 10, kOfSum = 6;
  double windows =
      layout.hasProducer ? 0 : layout.countWindows(layout.copyBytes);
  double copies =
      layout.hasProducer
          ? 0
          : 2 * windows + static_cast<double>(layout.getWeightBytes()) /
                              (layout.threads * MmaLayout::kChunkBytes);
  double stage =
      kOfStage + copies + layout.countSteps() * countStepInstructions(schedule);
  return kOfTask + kOfWindow * windows + layout.splitStages * stage +
         kOfSum * layout.countThreadSums();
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
                       target.multiprocessors);

  double products = layout.blockPixels * layout.blockChannels * layout.rowBytes;
  double multiply = products * (schedule.algorithm == SpreadMma ? 8 : 1) /
                    (layout.hasWarpgroups() ? kWgmmaProducts : kMmaProducts);
  double stage = overlap(multiply, layout.getSlotBytes() / kCacheBytes);
  double issue = kIssueCycles * countInstructions(layout, schedule);
  int64_t warps = layout.threads / MmaLayout::kWarpThreads;
  double busy =
      overlap(layout.splitStages * stage, issue * warps / kSchedulers);

  double loneStage = std::max(
      {stage, layout.hasProducer ? kProducerLatency : kLockstepLatency,
       layout.splitStages <= layout.slots ? 0
                                          : kCopyLatency / (layout.slots - 1)});
  double lone =
      kCopyLatency + overlap((layout.splitStages - 1) * loneStage, issue);
  int64_t resident = std::min(tasks, layout.planOccupancy(target).blocks);
  // Nothing hides the wait of the first tasks, which all start at once.
  double cycles = kCopyLatency +
                  overlap(tasks * busy, tasks * lone / resident - kCopyLatency);
  if (schedule.splits == 1)
    return cycles;

  // Each partial sum is written and read.
  double sumBytes = 8.0 * schedule.splits * pixels * layer.getChannels();
  return cycles + kKernelLatency +
         sumBytes / (target.multiprocessors * kCacheBytes);
}

namespace {
struct Trial {
  double cycles;
  Schedule schedule;
};
} // namespace

/// Of the rings for a tile and a stage, only the best is worth a trial.
static void addTensorCoreTrials(const Layer &layer, const Target &target,
                                Algorithm algorithm,
                                std::vector<Trial> &trials) {
  // The pixels and vectors of a tile, and the tiles each way.
  using Tiles = SmallVector<std::array<int64_t, 4>, 0>;
  const Tiles ofWarps = {
      {16, 4, 2, 1}, {16, 4, 2, 2}, {16, 4, 1, 4}, {16, 8, 4, 1}, {32, 4, 1, 2},
      {32, 4, 2, 1}, {32, 4, 2, 2}, {32, 4, 4, 1}, {32, 8, 2, 1}, {32, 8, 2, 2},
      {32, 8, 4, 1}, {64, 4, 2, 1}, {64, 4, 2, 2}, {64, 4, 2, 4}, {64, 8, 2, 1},
      {64, 8, 2, 2}, {64, 8, 4, 1}, {64, 8, 2, 4}, {64, 8, 4, 2}};
  const Tiles ofWarpgroups = {{64, 4, 1, 1},  {64, 8, 1, 1},  {64, 16, 1, 1},
                              {64, 8, 2, 1},  {128, 8, 1, 1}, {64, 16, 2, 1},
                              {128, 8, 2, 1}, {64, 24, 2, 1}, {64, 32, 2, 1},
                              {128, 16, 1, 1}};
  for (int64_t splits : {1, 2, 4, 8}) {
    for (auto [pixels, vectors, tiles, blocks] :
         algorithm == Wgmma ? ofWarpgroups : ofWarps) {
      for (int64_t stageBytes : {32, 64, 128}) {
        Trial best = {INFINITY};
        for (int64_t slots : {2, 3, 4, 6, 8, 12}) {
          Schedule schedule = {algorithm, pixels, vectors, 1,         tiles,
                               blocks,    splits, slots,   stageBytes};
          if (llvm::errorToBool(checkExtents(schedule)) ||
              MmaLayout(layer, schedule).planOccupancy(target).spareRegisters <
                  0)
            continue;
          if (double cycles = estimateGpuCycles(layer, target, schedule);
              cycles < best.cycles)
            best = {cycles, schedule};
        }
        if (best.cycles < INFINITY)
          trials.push_back(best);
      }
    }
  }
}

/// A thread takes one tile. A larger one has fewer instructions for each
/// output, but leaves fewer warps to hide each other's waits.
static void addThreadTrials(const Layer &layer, const Target &target,
                            Algorithm algorithm, std::vector<Trial> &trials) {
  constexpr double kOfThread = 80, kOfPixel = 20, kOfLoad = 3;
  bool hasLines = algorithm == ThreadTaps;
  bool isWide = !hasLines && !getStepTraits(algorithm).hasLongSums();
  double steps =
      divideCeilSigned(layer.getDepth(), getStepTraits(algorithm).depth);
  for (int64_t lines = 1; lines <= (hasLines ? 2 : 1); ++lines) {
    for (int64_t vectors = 1; vectors <= (isWide ? 2 : 1); ++vectors) {
      for (int64_t pixels : {1, 2, 4, 7}) {
        if (pixels > std::min<int64_t>(layer.width, hasLines ? 8 : 4))
          continue;
        int64_t images = layer.lines / layer.height;
        double threads =
            images * divideCeilSigned(layer.height, lines) *
            divideCeilSigned(layer.width, pixels) *
            divideCeilSigned(layer.getChannels(), target.lanes * vectors);
        double sums = lines * pixels * vectors;
        double work = kOfThread + kOfPixel * sums +
                      steps * (target.lanes * sums +
                               kOfLoad * (pixels + vectors * lines));
        double warps = threads / MmaLayout::kWarpThreads /
                       (kSchedulers * target.multiprocessors);
        trials.push_back({work * kIssueCycles * (warps + 1),
                          {algorithm, pixels, vectors, lines, 1, 1}});
      }
    }
  }
}

std::vector<Schedule> qkit::rankGpuSchedules(const Layer &layer,
                                             const Target &target,
                                             ArrayRef<Algorithm> algorithms) {
  std::vector<Trial> trials;
  for (Algorithm algorithm : algorithms)
    (getStepTraits(algorithm).usesTensorCores
         ? addTensorCoreTrials
         : addThreadTrials)(layer, target, algorithm, trials);

  // Of equals, the first and so the smallest wins.
  auto order = llvm::to_vector(llvm::seq(trials.size()));
  std::ranges::sort(order, {},
                    [&](size_t i) { return std::pair(trials[i].cycles, i); });
  std::vector<Schedule> schedules;
  for (size_t i : order)
    schedules.push_back(trials[i].schedule);
  return schedules;
}
