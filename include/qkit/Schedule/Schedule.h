//===- Schedule.h - How a layer is computed -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_SCHEDULE_SCHEDULE_H
#define QKIT_SCHEDULE_SCHEDULE_H

#include "qkit/Schedule/Algorithm.h"

#include <vector>

namespace qkit {

/// `#qkit.schedule` describes these fields.
struct Schedule {
  Algorithm algorithm;
  int64_t pixels, vectors;
  int64_t taskLines, taskTiles, taskBlocks;
  int64_t splits = 1, slots = 3, stageBytes = 64;
};

/// Two schedules that compute a layer exactly, and their estimated cycles.
struct ScheduleChoice {
  /// The second is the fastest that packs the weights as a preferred one does,
  /// so that they can be shared. If there is none, it is the first.
  Schedule fastest, sharing;
  double fastestCycles, sharingCycles;
  int64_t weightCount;
};

ScheduleChoice findSchedules(const Layer &layer, const Target &target,
                             ArrayRef<Schedule> preferred);

/// Returns the schedules that are worth a trial on a GPU, from the one with the
/// least estimated time.
std::vector<Schedule> listGpuSchedules(const Layer &layer,
                                       const Target &target);

/// Takes the choices of all layers of a model. As many weights are shared as
/// leave the model at most a tenth slower than it could be.
std::vector<Schedule> chooseSchedules(ArrayRef<ScheduleChoice> choices);

/// Returns the cycles that the whole of `layer` should take with its fastest
/// schedule, on one core of a CPU.
double estimateCycles(const Layer &layer, const Target &target);

/// Fails, saying why, unless a kernel can have the schedule's tile and task.
llvm::Error checkExtents(const Schedule &schedule);

/// What the choice of a chunk knows about a model.
struct Footprint {
  /// The bytes of one sample of the largest tensor, and those of all weights.
  int64_t sampleBytes, weightBytes;
};

/// Returns how many samples to take through the whole model at a time.
int64_t chooseChunk(const Target &target, Footprint footprint);

/// Returns the next power of 4. Batches of one class get the same schedules.
int64_t getBatchClass(int64_t batch);

/// Returns the samples of a chunk for which to choose schedules. Only on a GPU
/// does that depend on the `batch` to expect.
int64_t countUsualSamples(const Target &target, int64_t chunk, int64_t batch);

/// The chunk of a model that needs no workspace.
inline constexpr int64_t kWholeBatch = 1 << 24;

} // namespace qkit

#endif // QKIT_SCHEDULE_SCHEDULE_H
