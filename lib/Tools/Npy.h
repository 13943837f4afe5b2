//===- Npy.h - NumPy's file format ----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TOOLS_NPY_H
#define QKIT_TOOLS_NPY_H

#include "qkit/Numerics/Tensor.h"

namespace qkit {

/// An array of the type `dtype`, such as bool, becomes one of its storage.
Expected<Tensor> readNpy(StringRef path, StringRef dtype = "");
/// Returns the contents of a file. It has `dtype` if NumPy knows that type, and
/// else its storage.
std::string encodeNpy(const Tensor &tensor, StringRef dtype);

} // namespace qkit

#endif // QKIT_TOOLS_NPY_H
