//===- CHeader.h - The header of a compiled library -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_CHEADER_H
#define QKIT_ENGINE_CHEADER_H

#include "qkit/Engine/Model.h"

namespace qkit {

/// What stands for the model's name in `Runtime/CApi.h` and `CudaApi.h`.
inline constexpr llvm::StringLiteral kPlaceholderPrefix = "qkit_model_";

std::string writeCHeader(StringRef name, ArrayRef<Port> inputs,
                         ArrayRef<Port> outputs, bool isForGpu);

} // namespace qkit

#endif // QKIT_ENGINE_CHEADER_H
