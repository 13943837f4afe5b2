//===- Folding.h - Computing tensors before the model runs ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_TRANSFORMS_FOLDING_H
#define QKIT_DIALECT_TRANSFORMS_FOLDING_H

#include "qkit/Dialect/IR/SizeAnalysis.h"

namespace qkit {

/// Computes a tensor that depends on no input, with the interpreter. The graph
/// stays as it is.
FailureOr<Tensor> evaluateConstant(Value tensor);

/// Creates the op by which a run refuses its inputs unless `lhs` is `rhs`, or
/// at most that.
void createRequirement(OpBuilder &builder, Location loc, SizeAnalysis &analysis,
                       const Size &lhs, const Size &rhs, bool isAtMost);

/// Follows sizes through the small tensors in which exporters compute shapes.
/// PyTorch writes the target of `x.view(x.size(0) * 2, -1)` as
///
///     %shape = qkit.from_sizes [%b, 6]
///     %batch = qkit.take %shape {axis = 0, indices = array<i64: 0>}
///     %rows  = qkit.integer %batch, %two {kind = #qkit.operation<mul>}
///     %sizes = qkit.concat %rows, %minus_one {axis = 0}
///
/// Each of those holds sizes, and the last folds to `qkit.from_sizes [2b, -1]`.
class SizeFolder {
public:
  /// With `trustsCasts`, arithmetic on sizes is taken to be exact in `i32` and
  /// `f32` too.
  explicit SizeFolder(SizeAnalysis &analysis, bool trustsCasts = false)
      : analysis(analysis), trustsCasts(trustsCasts) {}

  /// Returns whether a tensor has plain numbers, and no more of them than the
  /// pads of a tensor of the largest rank.
  static bool mayHoldSizes(Value tensor);

  /// Returns the elements of such a tensor, with poison for those that are not
  /// known to be a size or an integer.
  Sizes getElements(Value tensor);

  /// Takes each op after its producers. Returns a constant or sizes to put in
  /// the place of an integer result, or else null. In that case the op must not
  /// be erased while the folder is in use.
  Value fold(OpBuilder &builder, GraphOp op);

private:
  std::optional<Sizes> inferElements(GraphOp op);
  Sizes applyPointwise(Operation *op, ValueRange operands,
                       function_ref<Size(ArrayRef<Size>)> combine);

  SizeAnalysis &analysis;
  bool trustsCasts;
  /// Of the results that were not folded.
  llvm::DenseMap<Value, Sizes> elementsOf;
};

} // namespace qkit

#endif // QKIT_DIALECT_TRANSFORMS_FOLDING_H
