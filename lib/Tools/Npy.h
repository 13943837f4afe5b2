//===- Npy.h - NumPy's file format ----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TOOLS_NPY_H
#define QKIT_TOOLS_NPY_H

#include "qkit/Numerics/Tensor.h"

namespace qkit {

Expected<Tensor> readNpy(StringRef path);
llvm::Error writeNpy(StringRef path, const Tensor &tensor);

} // namespace qkit

#endif // QKIT_TOOLS_NPY_H
