//===- LayerResults.h - From a tile's sums to a layer's results -----------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_LAYERRESULTS_H
#define QKIT_CONVERSION_KERNELS_LAYERRESULTS_H

#include "KernelContext.h"

namespace qkit::codegen {

/// Turns a vector of what a tile has summed into the op's results.
using Finisher = std::function<Value(const Lanes &lanes, Value sums)>;

/// Loads the parameters, so this belongs outside all loops.
Finisher bindFinisher(KernelContext &context, LayerOp op, const Layer &layer);

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_LAYERRESULTS_H
