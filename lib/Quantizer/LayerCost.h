//===- LayerCost.h - The time of a layer at each width --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_LAYERCOST_H
#define QKIT_QUANTIZER_LAYERCOST_H

#include "qkit/Dialect/IR/QkitOps.h"

namespace qkit {

/// What the kernels of one op should take, in cycles. A model must not depend
/// on the host that made it, so they are those of AVX2 and of VNNI together.
struct LayerCost {
  /// `op` is a float layer or batch matmul, whose sizes but the batch are
  /// known.
  static LayerCost estimate(Operation *op);

  /// By whether the input has 16 bits, and then the weights.
  std::array<std::array<double, 2>, 2> ofCodes;
  double ofFloats;
};

/// Returns the cycles, on the same scale, to store and load one more byte for
/// each element of `tensor`.
double estimateByteCycles(Value tensor);

} // namespace qkit

#endif // QKIT_QUANTIZER_LAYERCOST_H
