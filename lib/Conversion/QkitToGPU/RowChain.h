//===- RowChain.h - Kernels that pass rows in registers -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOGPU_ROWCHAIN_H
#define QKIT_CONVERSION_QKITTOGPU_ROWCHAIN_H

#include "WarpRow.h"

namespace qkit::codegen {

/// Takes a thread's pieces of a row through some kernels of a group, and stores
/// the results that have memory. Construction loads the parameters.
class RowChain {
public:
  /// The pieces of each tensor. One that is reduced has a single lane.
  using Held = llvm::DenseMap<Value, Values>;

  /// Only the first kernel may be a product.
  explicit RowChain(ArrayRef<KernelContext *> kernels);

  /// Has the last kernel write `view` in place of its own result.
  void redirect(const View &view) { steps.back().result = view; }

  /// `products` has the pieces of the first anchor, if that is a product.
  Held compute(const WarpRow &row, ArrayRef<Row::Piece> pieces,
               ValueRange products = {}) const;
  void store(const WarpRow &row, ArrayRef<Row::Piece> pieces,
             const Held &held) const;

private:
  struct Step {
    KernelContext *context;
    std::optional<RowFunction> function;
    Epilogue epilogue;
    std::optional<View> result;
  };

  std::vector<Step> steps;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_QKITTOGPU_ROWCHAIN_H
