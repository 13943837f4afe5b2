//===- Schedule.cpp - Choice of algorithm, tile and task ------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Schedule/Schedule.h"

#include "qkit/Schedule/Packing.h"
#include "qkit/Schedule/TensorCores.h"

#include "llvm/Support/MathExtras.h"

#include <array>

using namespace qkit;
using llvm::divideCeilSigned;

namespace {
struct AlgorithmInfo {
  llvm::StringLiteral name;
  StepTraits step;
};
} // namespace

/// In the order of `Algorithm`.
static constexpr std::array<AlgorithmInfo, 11> kAlgorithms = {{
    // depth, bytes of a weight and a sum, spare registers, cycles
    {"fma", {1, 4, 4, 2, 0.5, 0, 4}},
    {"pairs", {4, 1, 4, 4, 1, 0, 1}},
    {"widened", {2, 2, 4, 3, 0.5, 0.25, 1}},
    {"long_sums", {2, 2, 8, 4, 0.5, 0, 1}},
    {"depthwise", {1, 4, 4, 3, 1, 0, 4, /*isDepthwise=*/true}},
    {"long_depthwise", {1, 4, 8, 8, 2, 0, 1, /*isDepthwise=*/true}},
    {"nibbles",
     {1, 2, 2, 6, 1, 0.1, 1, false, /*isBinary=*/true, /*laneBytes=*/1}},
    {"byte_counts",
     {1, 1, 2, 4, 1, 0, 1, false, /*isBinary=*/true, /*laneBytes=*/1}},
    {"word_counts", {4, 1, 4, 3, 1.5, 0, 1, false, /*isBinary=*/true}},
    {"mma", {.depth = 1, .sumBytes = 4, .usesTensorCores = true}},
    {"bit_mma",
     {.depth = 1, .sumBytes = 4, .isBinary = true, .usesTensorCores = true}},
}};

StringRef qkit::stringifyAlgorithm(Algorithm algorithm) {
  return kAlgorithms[static_cast<size_t>(algorithm)].name;
}

std::optional<Algorithm> qkit::symbolizeAlgorithm(StringRef name) {
  for (auto [index, info] : llvm::enumerate(kAlgorithms))
    if (info.name == name)
      return static_cast<Algorithm>(index);
  return std::nullopt;
}

const StepTraits &qkit::getStepTraits(Algorithm algorithm) {
  return kAlgorithms[static_cast<size_t>(algorithm)].step;
}

/// Returns what `algorithm` needs and `layer` lacks, or nothing.
static StringRef findObstacle(Algorithm algorithm, const Layer &layer) {
  const StepTraits &step = getStepTraits(algorithm);
  if (step.isBinary != layer.isBinary())
    return step.isBinary ? "binary operands" : "operands that are not binary";
  // Unlike a product with 0, an xor would count what lies past the run.
  if (step.isBinary)
    return layer.getRunLength() % step.depth == 0 ? "" : "runs of whole words";
  if (step.isDepthwise && !layer.isDepthwise())
    return "one channel in each group";
  if (algorithm == Algorithm::Fma)
    return layer.isFloat() ? "" : "float operands";
  if (layer.isFloat())
    return algorithm == Algorithm::Depthwise ? "" : "quantized operands";
  if ((algorithm == Algorithm::Pairs || algorithm == Algorithm::Mma) &&
      layer.inputKind != ElementKind::U8)
    return "an 8-bit input";
  if (algorithm == Algorithm::Pairs && !layer.isPairSafe())
    return "pair-safe weights";
  if (algorithm == Algorithm::Mma && !layer.weightsFitBytes())
    return "weights within s8";
  if (!step.hasLongSums() && !layer.sumsFit32Bits())
    return "sums that fit 32 bits";
  return "";
}

llvm::Error qkit::checkExtents(const Schedule &schedule) {
  if (getStepTraits(schedule.algorithm).usesTensorCores)
    return checkWarpTiles(schedule);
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
  if (schedule.splits != 1)
    return makeError("expects splits only for 'mma'");
  return llvm::Error::success();
}

llvm::Error qkit::checkAlgorithm(Algorithm algorithm, const Layer &layer,
                                 const Target &target) {
  StringRef obstacle = findObstacle(algorithm, layer);
  if (getStepTraits(algorithm).usesTensorCores && !target.isGpu())
    obstacle = "a GPU";
  if (obstacle.empty())
    return llvm::Error::success();
  return makeError("algorithm '{0}' needs {1}", stringifyAlgorithm(algorithm),
                   obstacle);
}

static Algorithm chooseAlgorithm(const Layer &layer, const Target &target) {
  if (target.isGpu() && !layer.isDepthwise())
    for (Algorithm algorithm : {Algorithm::Mma, Algorithm::BitMma})
      if (findObstacle(algorithm, layer).empty())
        return algorithm;
  if (target.countsWords && findObstacle(Algorithm::WordCounts, layer).empty())
    return Algorithm::WordCounts;
  if (layer.isBinary())
    return target.lookupIntrinsic.empty() ? Algorithm::ByteCounts
                                          : Algorithm::Nibbles;
  for (Algorithm algorithm :
       {Algorithm::Depthwise, Algorithm::LongDepthwise, Algorithm::Fma,
        Algorithm::Pairs, Algorithm::Widened}) {
    if (algorithm == Algorithm::Pairs && target.bytePairIntrinsic.empty())
      continue;
    if (findObstacle(algorithm, layer).empty())
      return algorithm;
  }
  return Algorithm::LongSums;
}

/// Estimates the cycles that one line takes with the schedule's tile.
static double estimateLine(const Layer &layer, const Target &target,
                           const Schedule &schedule) {
  // A load has its own port, but shares the front end with the arithmetic.
  constexpr double kCyclesPerLoad = 0.1, kCyclesPerStore = 3, kTileSetUp = 10;
  const StepTraits &step = getStepTraits(schedule.algorithm);
  PanelLayout panels(layer, target, schedule);
  auto estimateTile = [&](int64_t tilePixels) {
    auto pixels = static_cast<double>(tilePixels);
    auto vectors = static_cast<double>(schedule.vectors);
    double arithmetic =
        pixels * (vectors * step.cyclesPerVector + step.cyclesPerPixel);
    double stepCycles = std::max(arithmetic, step.latency) +
                        (pixels + vectors) * kCyclesPerLoad;
    return stepCycles * static_cast<double>(layer.getRuns() * panels.runSteps) +
           pixels * kCyclesPerStore + kTileSetUp;
  };
  auto [wholeTiles, tail] = std::div(layer.width, schedule.pixels);
  double cycles =
      static_cast<double>(wholeTiles) * estimateTile(schedule.pixels);
  if (tail)
    cycles += estimateTile(tail);
  return cycles * static_cast<double>(panels.blocks);
}

static void chooseTile(const Layer &layer, const Target &target,
                       Schedule &schedule) {
  constexpr int64_t kMostPixels = 8;
  int64_t registers =
      target.registers - getStepTraits(schedule.algorithm).spareRegisters;
  double best = std::numeric_limits<double>::infinity();
  Schedule trial = schedule;
  // Powers of two keep a block's codes a whole store.
  for (int64_t vectors : {1, 2, 4}) {
    trial.vectors = vectors;
    int64_t mostPixels =
        std::min({registers / vectors - 1, layer.width, kMostPixels});
    for (trial.pixels = 1; trial.pixels <= mostPixels; ++trial.pixels) {
      double cycles = estimateLine(layer, target, trial);
      if (cycles < best) {
        best = cycles;
        schedule = trial;
      }
    }
  }
}

/// Returns the size of the fewest, most even parts of at most `limit`.
static int64_t splitEvenly(int64_t total, int64_t limit) {
  return divideCeilSigned(
      total, divideCeilSigned(total, std::clamp<int64_t>(limit, 1, total)));
}

/// A task takes a band of pixels through one block's weights after another. If
/// all weights stay in the L2 cache, a narrow band keeps its input and output
/// in L1. If they do not, a band as wide as L2 allows has them fetched less
/// often.
static void chooseTask(const Layer &layer, const Target &target,
                       Schedule &schedule) {
  constexpr int64_t kNarrowBand = 16 << 10, kWideBand = 256 << 10;
  constexpr int64_t kCachedWeights = 192 << 10;
  constexpr int64_t kLeastPixels = 48, kTaskMultiplies = 1 << 20;

  PanelLayout panels(layer, target, schedule);
  int64_t outputBytes = layer.getChannels() * getElementSize(layer.inputKind);
  int64_t pixels = panels.getSize() <= kCachedWeights
                       ? kNarrowBand / (layer.inputBytesPerPixel + outputBytes)
                       : kWideBand / layer.inputBytesPerPixel;
  pixels = std::max(pixels, kLeastPixels);

  schedule.taskLines = splitEvenly(layer.lines, pixels / layer.width);
  schedule.taskTiles =
      splitEvenly(divideCeilSigned(layer.width, schedule.pixels),
                  2 * pixels / schedule.pixels);
  int64_t blockMultiplies = schedule.taskLines * schedule.taskTiles *
                            schedule.pixels * panels.blockChannels *
                            layer.getDepth();
  schedule.taskBlocks = splitEvenly(
      panels.blocks, divideCeilSigned(kTaskMultiplies, blockMultiplies));
}

/// A thread takes one tile. It is a large one only if the GPU is full anyway.
static Schedule chooseThreadTile(const Layer &layer, Algorithm algorithm) {
  constexpr int64_t kManyOutputs = 1 << 20, kMostPixels = 4;
  bool isLarge =
      layer.lines * layer.width * layer.getChannels() >= kManyOutputs;
  bool isWide = isLarge && !getStepTraits(algorithm).hasLongSums();
  return {algorithm,
          isLarge ? std::min(kMostPixels, layer.width) : 1,
          isWide ? 2 : 1,
          1,
          1,
          1};
}

Schedule qkit::chooseSchedule(const Layer &layer, const Target &target) {
  Algorithm algorithm = chooseAlgorithm(layer, target);
  if (getStepTraits(algorithm).usesTensorCores)
    return chooseWarpTiles(layer, algorithm);
  if (target.isGpu())
    return chooseThreadTile(layer, algorithm);
  Schedule schedule = {algorithm};
  chooseTile(layer, target, schedule);
  chooseTask(layer, target, schedule);
  return schedule;
}

int64_t qkit::countSafeSteps(const Layer &layer, Algorithm algorithm) {
  const StepTraits &step = getStepTraits(algorithm);
  if (!step.hasLongSums())
    return 0;
  if (!step.isBinary)
    return static_cast<int64_t>(
        llvm::bit_floor<uint64_t>(layer.countSafeProducts() / step.depth));
  // A step adds up to 8 to a byte. A longer run is cut into even parts that
  // suit the unrolling.
  constexpr int64_t kMostSteps = UINT8_MAX / 8;
  if (layer.getRunLength() <= kMostSteps)
    return kMostSteps;
  return 4 *
         splitEvenly(divideCeilSigned(layer.getRunLength(), 4), kMostSteps / 4);
}

int64_t qkit::chooseChunk(const Target &target, int64_t bytesPerSample,
                          int64_t batch) {
  // A CPU's chunk stays in its cache. A GPU's only bounds the workspace.
  constexpr int64_t kCpuBytes = 256 << 10, kGpuBytes = 256 << 20;
  constexpr int64_t kMostCpuSamples = 64;
  if (target.isGpu())
    return std::clamp<int64_t>(kGpuBytes / bytesPerSample, 1,
                               getBatchClass(batch));
  return std::clamp<int64_t>(kCpuBytes / bytesPerSample, 1, kMostCpuSamples);
}

int64_t qkit::getBatchClass(int64_t batch) {
  constexpr int64_t kLargestClass = 1 << 16;
  int64_t size = 1;
  while (size < std::min(batch, kLargestClass))
    size *= 4;
  return size;
}
