//===- Refinement.h - Fits layers to their real inputs --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_REFINEMENT_H
#define QKIT_QUANTIZER_REFINEMENT_H

#include "Samples.h"

#include "qkit/Quantizer/Quantizer.h"

namespace qkit {

/// Goes through the layers of a model that `qkit-quantize` has left, from first
/// to last, and runs the part before each on `samples`, with its final weights.
///
/// With error feedback, the layer's weights are rounded to suit those inputs.
/// With bias correction, its bias cancels the mean error that its rounded
/// weights make on them. A shift that it inherits is left alone: in a sparse
/// tensor that is small values rounded to 0, and spreading it over all
/// positions costs ResNet-50 10 dB.
llvm::Error refineLayers(ModelIR &ir, Samples samples,
                         const QuantizerOptions &options);

} // namespace qkit

#endif // QKIT_QUANTIZER_REFINEMENT_H
