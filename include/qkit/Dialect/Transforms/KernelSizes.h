//===- KernelSizes.h - Sizes as kernels see them --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_TRANSFORMS_KERNELSIZES_H
#define QKIT_DIALECT_TRANSFORMS_KERNELSIZES_H

#include "qkit/Dialect/IR/SizeAnalysis.h"

namespace qkit {

/// Returns whether the kernel of `op` can take that axis of one of its operands
/// or results at any size. Otherwise the model is compiled for each size.
bool takesAnySize(Operation *op, Value tensor, int64_t axis);

/// The sizes of a specialized model, in which no `?` broadcasts.
///
/// The first axis of each input that does not have an extent of its `own` is
/// the symbol `kBatch`. Such a model takes its samples a chunk at a time, and
/// within its kernels that symbol counts the samples of one chunk.
class KernelSizes : public SizeAnalysis {
public:
  static FailureOr<KernelSizes> compute(FuncOp function);

  bool hasBatch() const { return isBatched; }
  /// Returns the first op for which the batch cannot be cut into chunks, or
  /// null.
  Operation *findSampleMixer(FuncOp function);

  /// Returns a size with a number in the place of the batch.
  static Size withBatch(const Size &size, int64_t samples);
  /// Returns a number to go by where a schedule or a plan needs one.
  static int64_t estimate(const Size &size, int64_t samples);
  Shape estimateShape(Value tensor, int64_t samples);

private:
  KernelSizes() : SizeAnalysis({.assumesEqual = true}) {}
  bool keepsSamplesApart(GraphOp op);

  bool isBatched = false;
  /// The requirements that come before those which introduce the batch.
  size_t ownRequirements = 0;
};

} // namespace qkit

#endif // QKIT_DIALECT_TRANSFORMS_KERNELSIZES_H
