//===- CostModel.h - Estimating a layer's time on a CPU -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_SCHEDULE_COSTMODEL_H
#define QKIT_SCHEDULE_COSTMODEL_H

#include "qkit/Schedule/Schedule.h"

namespace qkit {

/// Returns the schedule with the fewest estimated cycles for one sample, given
/// algorithms that are exact for `layer`. The estimate knows only the layer and
/// the target's registers and caches.
Schedule findCheapest(const Layer &layer, const Target &target,
                      ArrayRef<Algorithm> algorithms);

} // namespace qkit

#endif // QKIT_SCHEDULE_COSTMODEL_H
