//===- PackCodes.h - Narrowing to bytes with AVX-512 ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_PACKCODES_H
#define QKIT_CONVERSION_PACKCODES_H

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace qkit {

/// If `op` narrows two to four registers of clamped `i32` to unsigned bytes,
/// replaces it by packing instructions. LLVM would clamp and narrow each
/// register by itself, which takes up to three times as many.
void packCodes(mlir::arith::TruncIOp op);

} // namespace qkit

#endif // QKIT_CONVERSION_PACKCODES_H
