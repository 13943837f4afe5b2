//===- MatrixTile.h - The sums that tensor cores keep in registers --------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOGPU_MATRIXTILE_H
#define QKIT_CONVERSION_QKITTOGPU_MATRIXTILE_H

#include "Warp.h"

#include "qkit/Schedule/TensorCores.h"

namespace qkit::codegen {

/// Emits the instructions that take one tile through the stages in shared
/// memory.
///
/// A warp is eight quads of threads. Of each 16 by 8 sums, quad `q` holds rows
/// `q` and `q + 8`, and its thread `t` holds columns `2t` and `2t + 1`. So a
/// thread has a few pixels, and the same columns of each.
class MatrixTile {
public:
  virtual ~MatrixTile() = default;

  /// Returns what to carry through the stages, given a vector of the first sums
  /// of the thread's columns.
  virtual Values start(Value firstSums) const = 0;
  /// Takes that on to the task's first stage, which is in `slot`.
  virtual Values enter(Value /*slot*/, ValueRange carried) const {
    return carried;
  }

  /// Starts the multiplies of the stage in `slot`, and all its reads. `mask`
  /// points at the stage's part of `makeDepthMask`, for bits.
  virtual Values multiply(Value slot, Value mask, ValueRange carried) const = 0;

  /// Starts what is left of that stage, and moves on to the one in `next`, if
  /// that is set.
  virtual Values advance(Value /*next*/, Value /*mask*/,
                         ValueRange carried) const {
    return carried;
  }

  /// Waits until at most `pending` stages are still being multiplied.
  virtual void await(int64_t /*pending*/) const {}
  /// Returns a vector for each of the thread's pixels, once no stage is
  /// pending.
  virtual Values finish(ValueRange sums, Value firstSums) const = 0;

  /// Those pixels, and the tile's first channel, within the block's.
  Indices pixels;
  Index firstChannel;
};

std::unique_ptr<MatrixTile> makeWarpTile(const Schedule &schedule,
                                         const MmaLayout &layout, Index thread);
std::unique_ptr<MatrixTile> makeWarpgroupTile(const Schedule &schedule,
                                              const MmaLayout &layout,
                                              Index thread);

/// A thread's sums are in the order `[16 pixels][vector][pixel][column]`. These
/// return such 16 pixels that all have `firstSums`, and one of a thread's two
/// among them.
Values spreadFirstSums(CodeBuilder &b, Value firstSums);
Value gatherPixel(CodeBuilder &b, ValueRange sums, int64_t pixel);

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_QKITTOGPU_MATRIXTILE_H
