//===- Functions.h - Transcendental functions -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_FUNCTIONS_H
#define QKIT_CONVERSION_KERNELS_FUNCTIONS_H

#include "CodeBuilder.h"

#include "qkit/Dialect/IR/QkitDialect.h"

namespace qkit::codegen {

/// Emits the `exp` that `qkit.softmax` defines, for `d <= 88`.
Value emitExponential(CodeBuilder &b, Value d);

Value emitMath(CodeBuilder &b, MathFunction function, Value x);
Value emitIntegerOperation(CodeBuilder &b, IntegerOperation operation,
                           Value lhs, Value rhs);

/// Emits `qkit.cast` between two element types.
Value emitCast(CodeBuilder &b, Value stored, Type from, Type to);

Value emitSigmoid(CodeBuilder &b, Value x);

/// Emits `qkit.binarize_activations`.
Value emitBinarization(CodeBuilder &b, Value x, Value scale, Value thresholds);

/// Returns the bits with which `floats` leave a model, where all NaNs are one.
Value emitResultBits(CodeBuilder &b, Value floats);

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_FUNCTIONS_H
