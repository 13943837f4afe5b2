//===- Algorithm.h - The ways to compute a layer --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_SCHEDULE_ALGORITHM_H
#define QKIT_SCHEDULE_ALGORITHM_H

#include "qkit/Schedule/Layer.h"
#include "qkit/Schedule/Target.h"

namespace qkit {

/// `#qkit.schedule` describes these.
enum class Algorithm {
  Fma,
  Pairs,
  ShortSums,
  Quads,
  SignedQuads,
  Octets,
  Tiles,
  Winograd2,
  Winograd4,
  Widened,
  LongSums,
  SplitSums,
  Depthwise,
  PairedTaps,
  QuadTaps,
  LongDepthwise,
  Nibbles,
  ByteCounts,
  WordCounts,
  Mma,
  Wgmma,
  NibbleMma,
  WordMma,
  BitMma,
  SpreadMma,
  ThreadTaps
};

StringRef stringifyAlgorithm(Algorithm algorithm);
std::optional<Algorithm> symbolizeAlgorithm(StringRef name);

/// The inner step of an algorithm: each lane of a vector of sums gains `depth`
/// products.
struct StepTraits {
  int64_t depth;
  int64_t weightBytes, sumBytes;
  /// Registers needed besides the sums and one step's weights.
  int64_t spareRegisters;
  /// Estimated cycles for each vector of sums, for each pixel, and at least.
  double cyclesPerVector, cyclesPerPixel, latency;
  /// Whether each lane reads its own input channel.
  bool isDepthwise = false;
  /// Whether it counts differing bits. Its depth and weights are then in bytes.
  bool isBinary = false;
  /// The bytes of a lane of sums inside the innermost loop.
  int64_t laneBytes = 4;
  bool usesTensorCores = false;
  /// For Winograd's algorithms, the side of a patch of outputs.
  int64_t patchSide = 0;
  /// Whether a second vector of sums takes the weights' upper bytes alone.
  bool splitsWeights = false;

  /// Whether the sums are moved to wider ones before they can wrap.
  bool hasLongSums() const { return sumBytes > laneBytes; }
  /// Whether a depthwise step takes several taps, as `TapGroups.h` explains.
  bool groupsTaps() const { return isDepthwise && depth > 1; }
};

const StepTraits &getStepTraits(Algorithm algorithm);

/// Fails, saying why, if `algorithm` would not compute `layer` exactly.
llvm::Error checkAlgorithm(Algorithm algorithm, const Layer &layer,
                           const Target &target);

/// For an algorithm with long sums, returns how many steps to take before
/// moving the partial sums to those.
int64_t countSafeSteps(const Layer &layer, Algorithm algorithm);

/// Returns the size of the fewest, most even parts of at most `limit`.
int64_t splitEvenly(int64_t total, int64_t limit);

} // namespace qkit

#endif // QKIT_SCHEDULE_ALGORITHM_H
