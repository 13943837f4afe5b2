//===- Nesting.h - Text that MLIR can parse safely ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_NESTING_H
#define QKIT_ENGINE_NESTING_H

#include "qkit/Support/LLVM.h"

namespace qkit {

/// Refuses text whose nesting would overflow the stack, since MLIR recurses on
/// it without a limit. Errors call the text `name`.
llvm::Error checkNesting(StringRef text, StringRef name);

} // namespace qkit

#endif // QKIT_ENGINE_NESTING_H
