//===- ErrorFeedback.h - Rounding weights together ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_NUMERICS_ERRORFEEDBACK_H
#define QKIT_NUMERICS_ERRORFEEDBACK_H

#include "qkit/Numerics/Quantization.h"
#include "qkit/Runtime/ThreadPool.h"

namespace qkit {

/// Rounds a layer's weights one at a time, and lets those that are not rounded
/// yet make up for each error, as far as their inputs are correlated with its
/// input.
///
/// An error `e` in a channel's weights adds `e' H e` to its output's squared
/// error, where `H` sums `x x'` over the `patches`, `[count, taps, input
/// channels]`. With `H = L D L'`, that is the sum over `k` of `D[k] * (e[k] +
/// sum(L[j][k] * e[j]))^2` for `j > k`. So going from the last weight to the
/// first, each can choose the code that makes its own term smallest. If two
/// inputs are always equal, weights of 0.4 and 0.4 steps become 1 and 0, where
/// the nearest codes would lose both.
///
/// `params` has an element for each output channel. The result has the shape of
/// the weights and holds `kind`. It obeys `pairing`, and depends on no thread
/// count.
///
/// If it is interrupted, the codes that it has not reached are 0.
Tensor roundWithFeedback(const FloatLayer &layer, ArrayRef<QuantParams> params,
                         ElementKind kind, Pairing pairing,
                         const Tensor &patches, ThreadPool &pool);

} // namespace qkit

#endif // QKIT_NUMERICS_ERRORFEEDBACK_H
