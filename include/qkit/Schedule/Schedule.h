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
  LongDepthwise,
  Nibbles,
  ByteCounts,
  WordCounts,
  Mma,
  BitMma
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

  /// Whether those are moved to wider sums before they can wrap.
  bool hasLongSums() const { return sumBytes > laneBytes; }
};

const StepTraits &getStepTraits(Algorithm algorithm);

struct Schedule {
  Algorithm algorithm;
  int64_t pixels, vectors;
  int64_t taskLines, taskTiles, taskBlocks;
  int64_t splits = 1;
};

/// Returns the fastest schedule known that computes `layer` exactly.
Schedule chooseSchedule(const Layer &layer, const Target &target);

/// Fails, saying why, unless a kernel can have the schedule's tile and task.
llvm::Error checkExtents(const Schedule &schedule);

/// Fails, saying why, if `algorithm` would not compute `layer` exactly.
llvm::Error checkAlgorithm(Algorithm algorithm, const Layer &layer,
                           const Target &target);

/// For an algorithm with long sums, returns how many steps to take before
/// moving the partial sums to those.
int64_t countSafeSteps(const Layer &layer, Algorithm algorithm);

/// Returns how many samples to take through the whole model at a time, given
/// the bytes of one sample of its largest tensor. Only a GPU's chunk depends on
/// the `batch` to expect.
int64_t chooseChunk(const Target &target, int64_t bytesPerSample,
                    int64_t batch);

/// Returns the batch for which a GPU's program is scheduled, if it is to run
/// this one: the next power of 4. That bounds the number of programs.
int64_t getBatchClass(int64_t batch);

/// The chunk of a model that needs no workspace.
inline constexpr int64_t kWholeBatch = 1 << 24;

} // namespace qkit

#endif // QKIT_SCHEDULE_SCHEDULE_H
