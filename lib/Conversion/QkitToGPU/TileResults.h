//===- TileResults.h - From a thread's sums to its stores -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOGPU_TILERESULTS_H
#define QKIT_CONVERSION_QKITTOGPU_TILERESULTS_H

#include "MatrixTile.h"
#include "ProductTasks.h"

#include "../Kernels/LayerResults.h"

namespace qkit::codegen {

/// Returns where the first phase of a layer with splits leaves its sums.
View getPartialSums(GpuKernel &context, Index split);

/// Takes a thread's sums through the epilogue, one strip of channels at a time,
/// or with splits leaves them for the second phase.
class TileResults {
public:
  /// What one task's strips need besides their sums, by strip and pixel.
  using Operands = SmallVector<LayerResults::Operands, 0>;

  TileResults(GpuKernel &context, LayerOp op, const Layer &layer,
              const MmaLayout &layout, const ProductTasks &tasks,
              const MatrixTile &tile);

  /// Returns a vector of the first sums of the thread's columns.
  Value loadFirstSums(const ProductTasks::Task &task) const;
  /// Loads what there are registers for, to arrive during the multiplies.
  Operands loadOperands(const ProductTasks::Task &task) const;
  /// Drops what lies past the last pixel, or past the channels of the group.
  void emit(const ProductTasks::Task &task, ValueRange sums,
            Operands operands) const;

  std::optional<View> getResidual() const {
    return results ? results->getResidual() : std::nullopt;
  }

  int64_t stripChannels;

private:
  Index locateStrip(int64_t strip) const;
  Lanes getLanes(const ProductTasks::Task &task, Index pixel, Index inGroup,
                 int64_t count) const;
  Lanes getSafeLanes(const ProductTasks::Task &task, Index pixel,
                     int64_t strip) const;

  GpuKernel &context;
  CodeBuilder &b;
  const MmaLayout &layout;
  const ProductTasks &tasks;
  const MatrixTile &tile;
  View firstSums;
  /// Whether all pixels can be addressed as one line, with no division.
  bool mergesPixels;
  /// Null with splits.
  std::optional<LayerResults> results;
  /// A thread's strips, and the channels of a group that are in whole ones.
  int64_t strips, wholeChannels;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_QKITTOGPU_TILERESULTS_H
