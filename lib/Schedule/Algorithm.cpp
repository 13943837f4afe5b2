//===- Algorithm.cpp - The ways to compute a layer ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Schedule/Algorithm.h"

#include "qkit/Schedule/MmaWeights.h"
#include "qkit/Schedule/Winograd.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/bit.h"
#include "llvm/Support/MathExtras.h"

using namespace qkit;
using enum Algorithm;
using llvm::divideCeilSigned;

namespace {
struct AlgorithmInfo {
  llvm::StringLiteral name;
  StepTraits step;
};
} // namespace

static constexpr StepTraits describeWinograd(int64_t side) {
  StepTraits step = {2, 2, 4, 2, 0.6, 0, 1};
  step.patchSide = side;
  return step;
}

static constexpr StepTraits splitWeights(StepTraits step) {
  step.splitsWeights = true;
  return step;
}

/// In the order of `Algorithm`.
static constexpr std::array<AlgorithmInfo, 26> kAlgorithms = {{
    // depth, bytes of a weight and a sum, spare registers, cycles
    {"fma", {1, 4, 4, 2, 0.5, 0, 4}},
    {"pairs", {4, 1, 4, 4, 1, 0, 1}},
    {"short_sums", {4, 1, 4, 4, 0.8, 0.4, 1}},
    {"quads", {4, 1, 4, 2, 0.5, 0, 5}},
    {"signed_quads", {4, 1, 4, 6, 0.5, 0.25, 5}},
    {"octets", {8, 1, 4, 6, 0.5, 0.25, 3}},
    {"tiles", {4, 1, 4}},
    {"winograd2", describeWinograd(2)},
    {"winograd4", describeWinograd(4)},
    {"widened", {2, 2, 4, 3, 0.6, 0.4, 1}},
    {"long_sums", {2, 2, 8, 4, 0.6, 0.4, 1}},
    {"split_sums", splitWeights({2, 2, 8, 4, 1.2, 0, 1})},
    {"depthwise", {1, 4, 4, 3, 1, 0, 4, /*isDepthwise=*/true}},
    {"paired_taps", {2, 2, 4, 0, 0.6, 0, 1, /*isDepthwise=*/true}},
    {"quad_taps", {4, 1, 4, 0, 0.5, 0, 1, /*isDepthwise=*/true}},
    {"long_depthwise",
     splitWeights({1, 4, 8, 4, 2, 0, 1, /*isDepthwise=*/true})},
    {"nibbles",
     {1, 2, 2, 6, 1, 0.1, 1, false, /*isBinary=*/true, /*laneBytes=*/1}},
    {"byte_counts",
     {1, 1, 2, 4, 1, 0, 1, false, /*isBinary=*/true, /*laneBytes=*/1}},
    {"word_counts", {4, 1, 4, 3, 1.5, 0, 1, false, /*isBinary=*/true}},
    {"mma", {.depth = 1, .sumBytes = 4, .usesTensorCores = true}},
    {"wgmma", {.depth = 1, .sumBytes = 4, .usesTensorCores = true}},
    {"nibble_mma", {.depth = 1, .sumBytes = 4, .usesTensorCores = true}},
    {"word_mma", {.depth = 1, .sumBytes = 4, .usesTensorCores = true}},
    {"bit_mma",
     {.depth = 1, .sumBytes = 4, .isBinary = true, .usesTensorCores = true}},
    {"spread_mma",
     {.depth = 1, .sumBytes = 4, .isBinary = true, .usesTensorCores = true}},
    {"thread_taps", {4, 1, 4, 0, 0, 0, 0, /*isDepthwise=*/true}},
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

/// Returns what an algorithm for integers needs and `layer` lacks, or nothing.
static std::string findIntegerObstacle(Algorithm algorithm,
                                       const Layer &layer) {
  constexpr int64_t kMostUnrolledTaps = 81;
  const StepTraits &step = getStepTraits(algorithm);
  bool takesBytes =
      step.weightBytes == 1 || step.patchSide || step.usesTensorCores;
  bool hasWords = layer.inputKind == ElementKind::I16;
  bool splitsWords = hasWords && (algorithm == Tiles || algorithm == WordMma);
  if (takesBytes && hasWords && !splitsWords && algorithm != ThreadTaps)
    return "an 8-bit input";
  if (algorithm == WordMma && !hasWords)
    return "a 16-bit input";
  if (algorithm == ThreadTaps && layer.getChannels() % 4 != 0)
    return "a multiple of 4 channels";
  if (step.groupsTaps() && layer.getRuns() > kMostUnrolledTaps)
    return llvm::formatv("at most {0} taps", kMostUnrolledTaps);
  if (step.patchSide && !suitsWinograd(layer, step.patchSide))
    return llvm::formatv(
        "a plain 3x3 convolution with at least {0}x{0} outputs",
        step.patchSide);
  if (algorithm == Pairs && !layer.isPairSafe())
    return "pair-safe weights";
  if (takesBytes && (hasWords || algorithm != ThreadTaps) &&
      !layer.weightsFitBytes())
    return "weights within s8";
  if (algorithm == NibbleMma && !findNibbles(layer))
    return "groups of 32 weights that are a factor times codes of 4 bits";
  if (splitsWords) {
    constexpr int64_t kMostProducts = INT32_MAX / (UINT8_MAX * -INT8_MIN);
    if (layer.getDepth() > kMostProducts)
      return llvm::formatv("at most {0} products of words", kMostProducts);
    return "";
  }
  if (!step.hasLongSums() && !layer.sumsFit(32))
    return "sums that fit 32 bits";
  int bits = step.patchSide ? 32 - Winograd::get(step.patchSide).shift : 0;
  if (bits && !layer.rawProductsFit(bits))
    return llvm::formatv("products whose sums fit {0} bits", bits);
  return "";
}

static std::string findObstacle(Algorithm algorithm, const Layer &layer,
                                const Target &target) {
  const StepTraits &step = getStepTraits(algorithm);
  if ((step.usesTensorCores || algorithm == ThreadTaps) && !target.isGpu())
    return "a GPU";
  if (algorithm == Wgmma && !target.isHopper)
    return "the target 'cuda-sm90'";
  if (step.patchSide && target.isGpu())
    return "a CPU";
  if (algorithm == Tiles && target.lanes != 16)
    return "a target with 16 lanes";
  if (algorithm == Octets && target.lanes != 4)
    return "a target with 4 lanes";
  if (step.isBinary != layer.isBinary())
    return step.isBinary ? "binary operands" : "operands that are not binary";
  // Unlike a product with 0, an xor would count what lies past the run.
  if (step.isBinary)
    return layer.getRunLength() % step.depth == 0 ? "" : "runs of whole words";
  if (step.isDepthwise && !layer.isDepthwise())
    return "one channel in each group";
  if (algorithm == Fma)
    return layer.isFloat() ? "" : "float operands";
  if (layer.isFloat())
    return algorithm == Depthwise ? "" : "quantized operands";
  return findIntegerObstacle(algorithm, layer);
}

llvm::Error qkit::checkAlgorithm(Algorithm algorithm, const Layer &layer,
                                 const Target &target) {
  std::string obstacle = findObstacle(algorithm, layer, target);
  if (obstacle.empty())
    return llvm::Error::success();
  return makeError("algorithm '{0}' needs {1}", stringifyAlgorithm(algorithm),
                   obstacle);
}

int64_t qkit::splitEvenly(int64_t total, int64_t limit) {
  return divideCeilSigned(
      total, divideCeilSigned(total, std::clamp<int64_t>(limit, 1, total)));
}

int64_t qkit::countSafeSteps(const Layer &layer, Algorithm algorithm) {
  const StepTraits &step = getStepTraits(algorithm);
  if (!step.hasLongSums())
    return 0;
  if (!step.isBinary)
    return layer.countSafeProducts(step.splitsWeights) / step.depth;
  // A step adds up to 8 to a byte. A longer run is cut into even parts that
  // suit the unrolling.
  constexpr int64_t kMostSteps = UINT8_MAX / 8;
  if (layer.getRunLength() <= kMostSteps)
    return kMostSteps;
  return 4 *
         splitEvenly(divideCeilSigned(layer.getRunLength(), 4), kMostSteps / 4);
}
