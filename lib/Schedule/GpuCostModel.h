//===- GpuCostModel.h - Estimating a layer's time on tensor cores ---------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_SCHEDULE_GPUCOSTMODEL_H
#define QKIT_SCHEDULE_GPUCOSTMODEL_H

#include "qkit/Schedule/Schedule.h"

namespace qkit {

/// Takes a schedule on tensor cores.
double estimateGpuCycles(const Layer &layer, const Target &target,
                         const Schedule &schedule);

/// Returns schedules for `algorithms`, each of which can compute `layer`, from
/// the one with the least estimated time.
std::vector<Schedule> rankGpuSchedules(const Layer &layer, const Target &target,
                                       ArrayRef<Algorithm> algorithms);

} // namespace qkit

#endif // QKIT_SCHEDULE_GPUCOSTMODEL_H
