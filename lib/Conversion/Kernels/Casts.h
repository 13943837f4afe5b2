//===- Casts.h - Conversions between plain types --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_CASTS_H
#define QKIT_CONVERSION_KERNELS_CASTS_H

#include "CodeBuilder.h"

namespace qkit::codegen {

/// Emits `qkit.cast` between two element types.
Value emitCast(CodeBuilder &b, Value stored, Type from, Type to);

/// Returns the bits with which `floats` leave a model, where all NaNs are one.
Value emitResultBits(CodeBuilder &b, Value floats);

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_CASTS_H
