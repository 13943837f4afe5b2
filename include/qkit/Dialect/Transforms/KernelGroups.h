//===- KernelGroups.h - Kernels that run as one ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_TRANSFORMS_KERNELGROUPS_H
#define QKIT_DIALECT_TRANSFORMS_KERNELGROUPS_H

#include "qkit/Dialect/Transforms/KernelSizes.h"

namespace qkit {

/// The runs of neighbouring kernels that share a launch in a scheduled model.
///
/// A few threads of a GPU can keep a row of the last axis in their registers,
/// and a core of a CPU a few rows in its cache. They so take it through
///
/// - maps, reductions, normalizations and softmaxes and Hadamard
///   transforms, as in the rounding of a token;
/// - a product, then those, and then a product with the row on its left, as in
///   attention. On a GPU, products must be on tensor cores.
///
/// A product also takes in the transposes of its operands and of its result,
/// which only change its strides. No kernel's arithmetic changes.
///
/// On a CPU, the kernels that stream their rows are groups too.
class KernelGroups {
public:
  /// The longest row that stays in a warp, and in four threads of a product.
  static constexpr int64_t kLongestRow = 2048, kLongestProductRow = 256;
  /// The same for a core, if the length is static.
  static constexpr int64_t kLongestBandRow = 16384;

  KernelGroups(FuncOp function, KernelSizes &sizes);

  bool joinsNext(KernelOp kernel) const { return joined.contains(kernel); }
  /// Returns whether a kernel's result needs no place in the workspace, since
  /// its group keeps it in registers or in a thread's own memory.
  bool staysInside(KernelOp kernel) const { return inner.contains(kernel); }

private:
  llvm::DenseSet<Operation *> joined, inner;
};

/// Moves each transpose that a product could take in to just before it.
void moveTransposesToProducts(FuncOp function);

/// Returns whether a scheduled kernel is a `qkit.batch_matmul` for a GPU's
/// tensor cores.
bool isTensorCoreProduct(KernelOp kernel);

/// Returns whether a kernel is a softmax, a normalization or a reduction of the
/// last axis.
bool foldsRows(KernelOp kernel);

} // namespace qkit

#endif // QKIT_DIALECT_TRANSFORMS_KERNELGROUPS_H
