//===- CostModel.h - Estimating a layer's time on a CPU -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_SCHEDULE_COSTMODEL_H
#define QKIT_SCHEDULE_COSTMODEL_H

#include "qkit/Schedule/Schedule.h"

namespace qkit {

/// A schedule, and its cycles for one sample.
struct Estimate {
  Schedule schedule;
  double cycles = std::numeric_limits<double>::infinity();

  void keepIfCheaper(const Estimate &other) {
    if (other.cycles < cycles)
      *this = other;
  }
};

/// Returns the schedule with the fewest estimated cycles for one sample, given
/// algorithms that are exact for `layer`. The estimate knows only the layer and
/// the target's registers and caches.
Estimate findCheapest(const Layer &layer, const Target &target,
                      ArrayRef<Algorithm> algorithms);

/// The same, among those that pack the weights as `other` does: those with its
/// algorithm and its vectors.
Estimate findCheapestLike(const Layer &layer, const Target &target,
                          const Schedule &other);

} // namespace qkit

#endif // QKIT_SCHEDULE_COSTMODEL_H
