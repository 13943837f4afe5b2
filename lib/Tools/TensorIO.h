//===- TensorIO.h - Tensors on the command line ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TOOLS_TENSORIO_H
#define QKIT_TOOLS_TENSORIO_H

#include "qkit/Engine/Model.h"

#include <random>

namespace qkit {

/// Returns the tensor for `port` that `text` describes: a `.npy` file, `2x3`
/// for random values, or `2x3=1,2,3,4,5,6`. One value stands for all. No text
/// means random values of the port's shape, with a batch of 1.
Expected<Tensor> makeInput(const Port &port, std::optional<StringRef> text,
                           std::mt19937 &random);

/// Prints one element, with enough digits to tell it from any other.
std::string formatElement(const Port &port, const Tensor &tensor,
                          int64_t position);

} // namespace qkit

#endif // QKIT_TOOLS_TENSORIO_H
