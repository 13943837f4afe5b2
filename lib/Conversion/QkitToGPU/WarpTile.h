//===- WarpTile.h - One warp's part of a matrix product -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOGPU_WARPTILE_H
#define QKIT_CONVERSION_QKITTOGPU_WARPTILE_H

#include "../Kernels/CodeBuilder.h"

#include "qkit/Schedule/TensorCores.h"

namespace qkit::codegen {

/// Emits the `ldmatrix` and `mma` instructions that take a warp through one
/// stage in shared memory.
///
/// A warp is eight quads of threads. Of a 16 by 8 result, quad `q` holds rows
/// `q` and `q + 8`, and its thread `t` holds columns `2t` and `2t + 1`.
///
/// Bits have only `a and w` counted, so one more column of weights, all ones,
/// counts `a` itself. The bits that differ are `a + w - 2 * (a and w)`.
class WarpTile {
public:
  /// `firstPixel` and `firstChannel` are the warp's rows in a stage.
  WarpTile(const Schedule &schedule, Index lane, Index firstPixel,
           Index firstChannel);

  Values getZeros() const;
  /// `mask` points at the stage's part of `makeDepthMask`, for bits.
  Values multiply(Value stage, Value mask, ValueRange sums) const;

  /// A thread has this many pixels, and for each some adjacent channels.
  int64_t countPixels() const { return 2 * rows; }
  int64_t countChannels() const { return 2 * vectors; }
  /// These are relative to the warp's first.
  Index getPixel(int64_t pixel) const { return lane / 4 + pixel * 8; }
  Index getFirstChannel() const { return lane % 4 * countChannels(); }
  /// Returns a vector of a pixel's sums, or for bits `a - 2 * (a and w)`.
  Value getSums(ValueRange sums, int64_t pixel) const;

private:
  Values loadMatrices(Value stage, Index row, Index chunk) const;
  Values multiplyAdd(ValueRange inputs, ValueRange weights,
                     ValueRange sums) const;

  CodeBuilder &b;
  bool isBinary;
  /// The instructions each way. `columns` includes the one that counts inputs.
  int64_t rows, vectors, columns;
  Index lane, firstPixel, firstChannel;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_QKITTOGPU_WARPTILE_H
