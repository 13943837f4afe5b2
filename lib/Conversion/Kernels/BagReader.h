//===- BagReader.h - The arithmetic of summing a bag ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_BAGREADER_H
#define QKIT_CONVERSION_KERNELS_BAGREADER_H

#include "Epilogue.h"
#include "RowReader.h"

namespace qkit::codegen {

/// The steps of a reduce. A target puts loops around them. Lanes are columns
/// and never parts of a bag, which keeps the order of summation.
class BagReader {
public:
  struct Bag {
    Indices coordinates;
    /// Positions in the list of indices.
    Index begin, end;
  };
  /// The columns that are summed at one time.
  struct Strip {
    Index column;
    int64_t count;
  };

  BagReader(KernelContext &context, BagOp op);

  /// Returns the position at which a bag of the chunk starts.
  Index getBoundary(Index bag) const;
  Bag getBag(Index bag) const;
  Index loadIndex(Index position) const {
    return b.loadIndex(indices.pointer, position, indices.kind);
  }
  /// Returns what the index at `position` names, which may be no row.
  Index loadRow(Index position) const;

  Values getZeros(const Strip &strip) const;
  Values addRow(const Bag &bag, Index position, Index row, const Strip &strip,
                ValueRange sums) const;
  /// Takes the sums through the epilogue.
  void finish(const Bag &bag, const Strip &strip, ValueRange sums) const;
  void reportIndex(Index position) const;

  RowReader table;
  /// That of the result.
  Sizes shape;
  /// Those of the result, and of a bag that is not cut from a list.
  int64_t width;
  Size length;
  Index rows;

private:
  KernelContext &context;
  CodeBuilder &b;
  mutable BagOp op;
  View indices;
  std::optional<View> weights;
  Epilogue epilogue;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_BAGREADER_H
