//===- Phases.h - The quantizer in three parts ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_PHASES_H
#define QKIT_QUANTIZER_PHASES_H

#include "qkit/Quantizer/Quantizer.h"

namespace qkit {

/// What the passes of `qkit/Quantizer/Passes.td` do, in order.
enum class Phase : uint8_t { Attach, Level, Refine };

/// Returns nothing if the phase leaves all work to the last.
Expected<std::optional<Model>> runPhase(Phase phase, const Model &model,
                                        const Statistics &statistics,
                                        const QuantizerOptions &options);

} // namespace qkit

#endif // QKIT_QUANTIZER_PHASES_H
