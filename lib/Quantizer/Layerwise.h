//===- Layerwise.h - Quantizing a layer at a time -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_LAYERWISE_H
#define QKIT_QUANTIZER_LAYERWISE_H

#include "Samples.h"

#include "qkit/Quantizer/Quantizer.h"

namespace qkit {

/// Returns whether a prepared model has attention, and a cache, a table that is
/// tied to a matmul, or very many weights; and whether the options allow it.
bool suitsLayerwise(FuncOp function, const QuantizerOptions &options);

/// Quantizes such a model, which is open as `ir`, in bounded memory.
///
/// Every matmul gets a scale for each token, so no tensor needs a range. A
/// `Sweep` gives what each reads, from which it gets its levelling and its
/// rounded weights. Those are packed at once.
///
/// Returns nothing if 8 bits leave a small model below the quality floor, and
/// it may be promoted.
Expected<std::optional<Model>>
quantizeLayerwise(ModelIR &ir, const Model &model, Samples fitted,
                  Samples heldOut, const QuantizerOptions &options);

} // namespace qkit

#endif // QKIT_QUANTIZER_LAYERWISE_H
