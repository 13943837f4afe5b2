//===- Schedule.h - Choice of algorithm, tile and task --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_SCHEDULE_SCHEDULE_H
#define QKIT_SCHEDULE_SCHEDULE_H

#include "qkit/Schedule/Layer.h"
#include "qkit/Schedule/Target.h"

namespace qkit {

/// `#qkit.schedule` describes these and the fields of `Schedule`.
enum class Algorithm {
  Fma,
  Pairs,
  Widened,
  LongSums,
  Depthwise,
  LongDepthwise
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

  bool hasLongSums() const { return sumBytes == 8; }
};

const StepTraits &getStepTraits(Algorithm algorithm);

struct Schedule {
  Algorithm algorithm;
  int64_t pixels, vectors;
  int64_t taskLines, taskTiles, taskBlocks;
};

/// Returns the fastest schedule known that computes `layer` exactly.
Schedule chooseSchedule(const Layer &layer, const Target &target);

/// Fails, saying why, if `algorithm` would not compute `layer` exactly.
llvm::Error checkAlgorithm(Algorithm algorithm, const Layer &layer);

/// Returns how many samples to take through the whole model at a time, given
/// the bytes of one sample of its largest tensor.
int64_t chooseChunk(int64_t bytesPerSample);

} // namespace qkit

#endif // QKIT_SCHEDULE_SCHEDULE_H
