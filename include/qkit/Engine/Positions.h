//===- Positions.h - Results for only some tokens -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_POSITIONS_H
#define QKIT_ENGINE_POSITIONS_H

#include "qkit/Engine/Model.h"

namespace qkit {

/// Returns `model` with a last input `positions`, of shape `[B or 1, P]`. Each
/// output of shape `[B, S, C]` that feeds no state then has only those tokens,
/// and `qkit-hoist-slices` sees that no others are computed.
Expected<Model> selectPositions(const Model &model);

} // namespace qkit

#endif // QKIT_ENGINE_POSITIONS_H
