//===- WarpProduct.h - A warp's rows of a product of codes ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOGPU_WARPPRODUCT_H
#define QKIT_CONVERSION_QKITTOGPU_WARPPRODUCT_H

#include "WarpRow.h"

namespace qkit::codegen {

/// Multiplies 16 rows of one computed matrix by blocks of 32 columns of
/// another, with `mma`. Operands go straight from memory to registers.
///
/// `mma` only needs its operands to agree on the order of the depth, and any
/// column may stand for any of its own. So each row of the left operand and of
/// the result is a `WarpRow` of `kShare`: quad `g` has rows `g` and `g + 8`,
/// and each of its threads has 8 of every 32 elements. Loads are then wide, and
/// one product's result is laid out as the next one's operand.
///
/// Column `4g + t` of a block is column `g` of its `mma` number `t`.
class WarpProduct {
public:
  static constexpr WarpRow::Share kShare = {8, 4};
  static constexpr int64_t kRows = 16, kColumns = 32;

  /// Something for each of a thread's two rows.
  template <typename T>
  using Pair = std::array<T, 2>;

  /// Construction loads the parameters. The views have the operands' axes.
  WarpProduct(KernelContext &context, const View &lhs, const View &rhs);

  /// Returns the op's result for `pieces` of two rows, from column `first` on.
  /// `held` has the pieces of the left operand, unless that is in memory.
  Pair<Values> multiply(const Pair<Indices> &rows, Index lane, Index first,
                        ArrayRef<Row::Piece> pieces,
                        std::optional<Pair<Values>> held) const;

private:
  /// The left operand over some depth, in words of four codes.
  struct Fragments {
    Pair<Values> rows;
    /// A row that holds the zero point.
    Values zeroPoints;
  };

  WarpRow alongDepth(const Indices &first, Index lane) const {
    return {first, depth, kShare, lane % kShare.threads};
  }
  Fragments getLhs(const Pair<Indices> &rows, Index lane, Index start,
                   int64_t count,
                   const std::optional<Pair<Values>> &held) const;
  SmallVector<Values> loadRhs(Indices matrix, Index lane, Index column,
                              Index start, int64_t count) const;
  Values addSteps(const Fragments &left, ArrayRef<Values> right,
                  ValueRange sums) const;
  Value finishBlock(ValueRange sums, size_t half) const;

  CodeBuilder &b;
  View lhs, rhs;
  int64_t depth;
  Size columns;
  Value lhsZeroPoint, rhsZeroPoint, ratio;
  std::optional<Rounder> round;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_QKITTOGPU_WARPPRODUCT_H
