//===- Quality.h - How near an output is to float -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_NUMERICS_QUALITY_H
#define QKIT_NUMERICS_QUALITY_H

#include <cstdint>

namespace qkit {

/// `#qkit.quality` describes these fields.
struct Quality {
  double sqnr, partSqnr, sampleSqnr;
  int64_t samples;
  bool isOptimistic;
};

} // namespace qkit

#endif // QKIT_NUMERICS_QUALITY_H
