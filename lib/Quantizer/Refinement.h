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

/// The mean patch of each layer's input, by the name of the layer's result.
using MeanPatches = llvm::StringMap<std::vector<double>>;

/// Measures them in a float model.
Expected<MeanPatches> measureMeanPatches(ModelIR &ir, Samples samples);

/// Goes through the layers of a model that `qkit-quantize` has left, from first
/// to last, and runs the part before each on `samples`, with its final weights.
///
/// With error feedback, the layer's weights are rounded to suit those inputs.
/// With bias correction, its bias is moved so that each channel's mean is the
/// float model's, whether its own weights or an earlier rounding had shifted
/// it.
llvm::Error refineLayers(ModelIR &ir, Samples samples,
                         const MeanPatches &floatMeans,
                         const QuantizerOptions &options);

} // namespace qkit

#endif // QKIT_QUANTIZER_REFINEMENT_H
