//===- Product.h - Products of computed matrices --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_PRODUCT_H
#define QKIT_CONVERSION_KERNELS_PRODUCT_H

#include "Codes.h"

namespace qkit::codegen {

/// What the two phases of a `qkit.batch_matmul` know about its memory.
class ProductPhase {
public:
  explicit ProductPhase(KernelContext &context);

  /// The operands. A caller may change these to read through a transpose.
  View lhs, rhs;

protected:
  KernelContext &context;
  CodeBuilder &b;
  BatchMatMulOp op;
  bool hasCodes;
  ProductLayout layout;
  Size depth, columns;
  /// The parts of the scratch memory.
  View panels;
  std::optional<View> packedRows;
};

/// Packs the operands as `ProductLayout` describes. Construction loads the
/// parameters.
class ProductPacker : public ProductPhase {
public:
  explicit ProductPacker(KernelContext &context);

  /// These pack this task's share of an operand.
  void packRight(const TaskCounter &countTasks);
  void packLeft(const TaskCounter &countTasks);
  /// Packs the row of the left operand at these coordinates.
  void packRow(ArrayRef<Index> row);

private:
  Value loadSteps(const View &view, Value zeroPoint, const Lanes &at);
  void packStep(ArrayRef<Index> matrix, Index step);
  void packColumns(ArrayRef<Index> matrix, Index first);

  Value lhsZeroPoint, rhsZeroPoint;
};

/// Keeps a tile of rows by one block of columns in registers. Construction
/// loads the parameters.
class ProductTile : public ProductPhase {
public:
  using Yield = function_ref<void(const Lanes &, Value)>;

  explicit ProductTile(KernelContext &context);

  /// Returns the rows of a tile, for a result with that many.
  static int64_t countRows(const Target &target, const Size &height);
  Size countBlocks() const { return columns.ceilDiv(layout.blockColumns); }
  /// Passes the op's results to `yield`. `first` has the coordinates of the
  /// tile's first row.
  void emit(Indices first, Index block, Yield yield);

private:
  Values addSteps(ArrayRef<Value> rows, Value panel, Index first,
                  const Index::Operand &count);
  Values sumParts(ArrayRef<Value> rows, Value panel, int64_t safeSteps);
  Values sumTile(ArrayRef<Value> rows, Value panel);

  Value ratio;
  Rounder round;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_PRODUCT_H
