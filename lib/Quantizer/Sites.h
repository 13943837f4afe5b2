//===- Sites.h - The tensors that float matmuls read ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_SITES_H
#define QKIT_QUANTIZER_SITES_H

#include "qkit/Dialect/IR/QkitOps.h"
#include "qkit/Numerics/Levelling.h"

namespace qkit {

/// The input of some float matmuls, whose tokens may get scales of their own.
struct Site {
  /// Takes some of the tokens in one of so many samples, evenly spread, unless
  /// it has enough to choose by.
  void keepTokens(const Tensor &values, size_t samples);
  bool hasEnoughTokens() const;

  /// `layers` are the parameters of the readers.
  std::optional<Levelling> choose(ArrayRef<FloatLayer> layers, bool mayBeStatic,
                                  int weightBits) const;

  Value tensor;
  SmallVector<MatMulOp> readers;
  std::vector<float> tokens;
};

/// Returns them in the order of their first readers, with those readers that
/// are `wanted`.
std::vector<Site> findSites(FuncOp function,
                            function_ref<bool(MatMulOp)> isWanted);

} // namespace qkit

#endif // QKIT_QUANTIZER_SITES_H
