//===- WarpRow.h - A row that neighbouring threads share ------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOGPU_WARPROW_H
#define QKIT_CONVERSION_QKITTOGPU_WARPROW_H

#include "../Kernels/Row.h"
#include "Warp.h"

namespace qkit::codegen {

/// One thread's part of a row along the last axis.
///
/// Of each `lanes * threads` elements, member `m` has the `lanes` from
/// `m * lanes` on. So each of the ops' partial results is in one thread, and
/// their tree is a few shuffles and then a thread's own lanes. With 8 lanes and
/// 4 threads, member 1 has elements 8 to 15, 40 to 47, and so on.
///
/// Folding needs all threads of the warp.
class WarpRow final : public Row {
public:
  struct Share {
    int64_t lanes, threads;
  };
  using Pieces = SmallVector<Piece, 0>;

  /// Rows of up to `KernelGroups::kLongestRow` elements have no loop.
  WarpRow(const Indices &first, const Size &length, Share share, Index member);

  /// Returns the pieces among `count` elements from `start` on, of which the
  /// first `certain` are known to be in the row. All have one size, which is
  /// less than `lanes` if that does not divide the row.
  Pieces cut(Index start, int64_t count, int64_t certain) const;
  Pieces cut() const {
    return cut(b.index(0), length.getStatic(), length.getStatic());
  }

  /// Returns a vector for each group of `lanes` in `pieces`, with zeros past
  /// the end of the row.
  Values loadPadded(const View &view, ArrayRef<Piece> pieces) const;

  /// Emits `body` for the parts of such groups that are in the row.
  void forEachPart(ArrayRef<Piece> pieces, ValueRange groups,
                   function_ref<void(const Lanes &, Value)> body) const;

  /// Emits `qkit.hadamard` on the pieces of some whole blocks.
  Values transform(Values pieces, int64_t block) const;

  Value fold(Type type, double identity, Order order, Terms getTerms,
             Combine combine) const override;
  void forEachPiece(function_ref<void(const Piece &)> body) const override;
  Piece getFoldedPiece() const override {
    return {b.index(0), 1, 0, member.equals(0)};
  }

private:
  Values reducePieces(
      ValueRange initial,
      function_ref<void(const Piece &, MutableArrayRef<Value>)> body) const;

  Share share;
  Index member;
  int64_t pieceLanes;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_QKITTOGPU_WARPROW_H
