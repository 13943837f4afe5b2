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

/// Returns the schedule with the least estimated time among those of
/// `algorithms`, each of which uses tensor cores and can compute `layer`.
Schedule chooseTensorCoreTiles(const Layer &layer, const Target &target,
                               ArrayRef<Algorithm> algorithms);

} // namespace qkit

#endif // QKIT_SCHEDULE_GPUCOSTMODEL_H
