//===- Functions.h - Transcendental functions -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOCPU_FUNCTIONS_H
#define QKIT_CONVERSION_QKITTOCPU_FUNCTIONS_H

#include "CodeBuilder.h"

namespace qkit::cpu {

/// Emits the `exp` that `qkit.softmax` defines, for `d <= 0`.
Value emitExponential(CodeBuilder &b, Value d);

Value emitSigmoid(CodeBuilder &b, Value x);

} // namespace qkit::cpu

#endif // QKIT_CONVERSION_QKITTOCPU_FUNCTIONS_H
