//===- Functions.h - Transcendental functions -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_FUNCTIONS_H
#define QKIT_CONVERSION_KERNELS_FUNCTIONS_H

#include "CodeBuilder.h"

namespace qkit::codegen {

/// Emits the `exp` that `qkit.softmax` defines, for `d <= 0`.
Value emitExponential(CodeBuilder &b, Value d);

Value emitSigmoid(CodeBuilder &b, Value x);

/// Emits `qkit.binarize_activations`.
Value emitBinarization(CodeBuilder &b, Value x, Value scale, Value thresholds);

/// Adds `terms` to the first lanes of `sums`.
Value addToPartialSums(CodeBuilder &b, Value sums, Value terms);
/// Adds the upper half of the lanes to the lower half, until a scalar is left.
Value addPartialSums(CodeBuilder &b, Value sums);

/// Returns the bits with which `floats` leave a model, where all NaNs are one.
Value emitResultBits(CodeBuilder &b, Value floats);

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_FUNCTIONS_H
