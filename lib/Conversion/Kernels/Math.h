//===- Math.h - Functions of plain numbers --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_MATH_H
#define QKIT_CONVERSION_KERNELS_MATH_H

#include "CodeBuilder.h"

#include "qkit/Dialect/IR/QkitDialect.h"

namespace qkit::codegen {

/// Emits the `exp` that `qkit.softmax` defines, for `d <= 88`.
Value emitExponential(CodeBuilder &b, Value d);

/// These emit `qkit.math`, `qkit.sigmoid`, `qkit.binarize_activations` and
/// `qkit.integer` on vectors.
Value emitMath(CodeBuilder &b, MathFunction function, Value x);
Value emitSigmoid(CodeBuilder &b, Value x);
Value emitBinarization(CodeBuilder &b, Value x, Value scale, Value thresholds);
Value emitIntegerOperation(CodeBuilder &b, IntegerOperation operation,
                           Value lhs, Value rhs);

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_MATH_H
