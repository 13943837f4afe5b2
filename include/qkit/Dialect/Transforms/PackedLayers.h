//===- PackedLayers.h - Layers whose weights are packed -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_TRANSFORMS_PACKEDLAYERS_H
#define QKIT_DIALECT_TRANSFORMS_PACKEDLAYERS_H

#include "qkit/Dialect/IR/QkitOps.h"
#include "qkit/Numerics/PackedWeights.h"

namespace qkit {

/// Returns the integer weights of `op`, if they are constants. It may be in a
/// kernel.
std::optional<PackedWeights> matchPackedWeights(PackedOp op);

/// Returns a magnitude that the products of a layer with 8-bit operands cannot
/// pass.
double boundPackedProducts(WeightedOp op);

/// Returns whether `op` has a shape that a kernel for packed weights takes, and
/// that 4 bits would make smaller.
bool suitsPacking(WeightedOp op);

/// Returns whether a CPU's kernel could run `op`, were its weights packed.
bool canRunPacked(WeightedOp op);

/// Returns whether all users of `op` can read its packed bytes.
bool staysPacked(UnpackOp op);

/// Returns the i8 `weights` of a layer of that `shape`, with those scales.
UnpackOp createUnpack(OpBuilder &builder, Location loc,
                      const PackedWeights &weights, ArrayRef<int64_t> shape,
                      ArrayRef<float> scales);

} // namespace qkit

#endif // QKIT_DIALECT_TRANSFORMS_PACKEDLAYERS_H
