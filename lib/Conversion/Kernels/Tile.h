//===- Tile.h - The sums of one register tile -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_TILE_H
#define QKIT_CONVERSION_KERNELS_TILE_H

#include "KernelContext.h"

#include "qkit/Schedule/Packing.h"

namespace qkit::codegen {

/// One loop of the walk over a tile's taps.
struct TapLoop {
  int64_t count;
  /// In bytes.
  int64_t inputStride, weightStride;
};

/// Reading a panel takes a tile too little time for memory to keep up. So the
/// tiles that read one panel each prefetch a part of the next.
struct PanelPrefetch {
  /// Returns the `pace` for so many tiles.
  static Index findPace(Index sharers);
  /// Rounds them down to a power of two, so that the inner loop only shifts.
  static Index findPace(CodeBuilder &b, int64_t sharers);
  /// Returns the part of the `bytes` at `next` that is for one of those.
  PanelPrefetch share(Value next, int64_t bytes, Index ordinal) const;
  /// Fetches what goes with some bytes of this panel.
  void emit(Index first, int64_t count) const;

  /// One tile's part of the whole, in fixed point.
  Index pace;
  /// With fewer tiles than these, lines are left out.
  int64_t fewestSharers = 32;
  /// Null for no prefetch.
  Value start = nullptr;
};

/// Emits the innermost loops of a convolution or matmul.
///
/// Output channels are in the lanes. In each step the tile loads one vector of
/// weights for each of its vectors, broadcasts a few input elements for each of
/// its pixels, and adds their products to sums that never leave the registers.
/// A binary layer adds the number of bits that differ instead.
struct Tile {
  Tile(KernelContext &context, const Layer &layer, const Schedule &schedule,
       const PanelLayout &panels, ElementKind inputKind, int64_t pixelStride,
       SmallVector<TapLoop> loops);

  /// Returns `[pixel][vector]` sums. `input` points at the first tap of the
  /// first pixel, and `panel` at the block's packed weights.
  Values emit(int64_t pixels, Value input, Value panel,
              const PanelPrefetch &prefetch) const;

  CodeBuilder &b;
  Schedule schedule;
  PanelLayout panels;
  ElementKind inputKind;
  int64_t sumBytes;
  /// For long sums: the steps that partial sums can take.
  int64_t safeSteps;
  /// The bytes of input from one pixel to the next.
  int64_t pixelStride;
  /// From the outermost inwards.
  SmallVector<TapLoop> loops;
  /// For `nibbles`: points at those of `makeNibbleTables`.
  Value nibbleTables;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_TILE_H
