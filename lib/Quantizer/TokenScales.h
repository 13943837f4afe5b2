//===- TokenScales.h - Choosing which tokens get scales -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_TOKENSCALES_H
#define QKIT_QUANTIZER_TOKENSCALES_H

#include "Samples.h"

#include "qkit/Quantizer/Quantizer.h"

namespace qkit {

/// Takes a float model with its statistics. Where scales are to be static, this
/// expands its attention. Otherwise it runs some of the `samples`, and gives
/// the inputs of matmuls their `qkit.token_scales`.
llvm::Error chooseTokenScales(ModelIR &ir, Samples samples,
                              const QuantizerOptions &options);

} // namespace qkit

#endif // QKIT_QUANTIZER_TOKENSCALES_H
